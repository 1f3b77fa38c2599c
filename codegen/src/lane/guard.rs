//! Keeps drivers from rewriting float arithmetic as if it were exact.
//!
//! WGSL lets them regroup, distribute and cancel, and naga cannot mark an operation as precise. So an operand is made
//! [`Expr::Opaque`], for one integer instruction, wherever its making and its use could be rewritten together.
//! `a * x + y` needs none, and a zero is never a literal (see [`has_literal`]).

use super::*;

/// How many registers are looked at to see what a value may be. Past that it may be anything.
const MOST_VISITS: usize = 24;

/// What a compiler may find a value to be, once it has looked through selects, signs and conversions.
#[derive(Default)]
struct Sight {
    sum: bool,
    product: bool,
    native: bool,
    /// A variable, which unrolling may show to be anything.
    carried: bool,
    /// A number made from a bool or an integer zero.
    mask: bool,
    /// The values themselves, and the factors of those that are products.
    parts: SmallVec<[Id<Register>; 4]>,
    is_partial: bool,
}

impl Sight {
    fn of(value: Reg<'_>) -> Self {
        let (builder, mut sight) = (value.builder(), Self::default());
        let mut pending: SmallVec<[_; 8]> = smallvec![value.id()];
        for _ in 0..MOST_VISITS {
            let Some(id) = pending.pop() else { return sight };
            let (expr, dtype) = builder.register(id);
            let is_constant = |id| Reg::new(builder, id).known().is_some();
            match expr {
                _ if dtype == Dtype::Bool => sight.mask = true,
                Expr::Constant(value) => sight.mask |= !dtype.is_float() && value.bits() == 0,
                // The zero of masked halves is no part that they have in common.
                Expr::Opaque(a) if dtype == Dtype::U32 && is_constant(a) => {}
                Expr::Select { then, otherwise, .. } => pending.extend([then, otherwise]),
                Expr::Bitcast(a) | Expr::Convert(a) | Expr::Unary(Unary::Neg | Unary::Abs, a) => {
                    pending.push(a)
                }
                Expr::UnpackHalf(a, 0) => pending.push(a),
                Expr::Binary(Binary::Xor | Binary::And, a, bits) if is_constant(bits) => pending.push(a),
                _ if let Some([a, b]) = Reg::new(builder, id).whole_product() => {
                    sight.note(id, Expr::Binary(Binary::Mul, a.id(), b.id()))
                }
                _ if dtype.is_float() => sight.note(id, expr),
                _ => sight.parts.push(id),
            }
        }
        Self { sum: true, product: true, is_partial: true, ..sight }
    }

    fn note(&mut self, id: Id<Register>, expr: Expr) {
        self.parts.push(id);
        match expr {
            Expr::Binary(Binary::Add | Binary::Sub, ..) | Expr::Fma(_) => self.sum = true,
            Expr::Binary(Binary::Mul | Binary::Div, a, b) => {
                self.product = true;
                self.parts.extend([a, b]);
            }
            Expr::Call(..) => (self.sum, self.product) = (true, true),
            Expr::Unary(Unary::Native(_), _) => self.native = true,
            Expr::Get(_) => self.carried = true,
            _ => {}
        }
    }

    /// Whether the two may cancel, or have a common factor.
    fn meets(&self, other: &Self) -> bool {
        self.is_partial || other.is_partial || self.parts.iter().any(|part| other.parts.contains(part))
    }

    fn joins_sum(&self) -> bool {
        self.sum || self.carried
    }

    fn joins_product(&self) -> bool {
        self.joins_sum() || self.product || self.mask
    }
}

fn hidden_if(value: Reg<'_>, hides: bool) -> Reg<'_> {
    if hides { value.opaque() } else { value }
}

/// The operand of `op`. A function may begin with a product, or undo another.
pub(super) fn unary(op: Unary, a: Reg<'_>) -> Reg<'_> {
    match op {
        Unary::Native(_) => arguments([a])[0],
        Unary::Neg => a.sign_kept(),
        _ => a,
    }
}

/// The arguments of a function, which a driver inlines.
pub(super) fn arguments<const N: usize>(arguments: [Reg<'_>; N]) -> [Reg<'_>; N] {
    let mut earlier = Sight::default();
    arguments.map(|argument| {
        if !argument.dtype().is_float() {
            return argument;
        }
        let sight = Sight::of(argument);
        if sight.joins_product() || sight.native || sight.meets(&earlier) {
            return argument.opaque();
        }
        earlier.parts.extend(sight.parts);
        argument
    })
}

/// The operand of a conversion. One that rounded must not be undone.
pub(super) fn converted(a: Reg<'_>) -> Reg<'_> {
    let rounded = |from| a.dtype().is_float() && Reg::new(a.builder(), from).dtype() != Dtype::F32;
    hidden_if(a, matches!(a.expr(), Expr::Convert(from) if rounded(from)))
}

/// `a op b`, as it is written.
pub(super) fn binary<'b>(op: Binary, a: Reg<'b>, b: Reg<'b>) -> Reg<'b> {
    let ([left, right], is_exact) = ([a, b].map(Sight::of), a.builder().has_exact_floats());
    let (hides, meet) = match op {
        Binary::Add | Binary::Sub => {
            let (hides, meet) = ([left.joins_sum(), right.joins_sum()], left.meets(&right));
            let fuses = a.whole_product().or(b.whole_product()).is_some();
            if is_exact && (meet || fuses || hides.contains(&true)) {
                return as_fma(op, a, b);
            }
            (hides, meet)
        }
        // Nothing is gained by multiplying out a square.
        Binary::Mul if a == b => ([left.product || left.native; 2], false),
        Binary::Mul | Binary::Div => (
            [left.joins_product(), right.joins_product()],
            (left.native && right.native) || (op == Binary::Div && left.meets(&right)),
        ),
        _ => {
            let hides = |(own, side): (Reg<'b>, &Sight)| {
                (side.sum || side.product || side.native) && !(is_exact && own.is_whole())
            };
            ([(a, &left), (b, &right)].map(hides), left.meets(&right))
        }
    };
    let (x, y) = (hidden_if(a, hides[0]), hidden_if(b, hides[1] || (meet && !hides[0])));
    // Equal values that are hidden alike would still cancel.
    x.accumulate(op, hidden_if(y, hides == [true; 2] && op != Binary::Mul))
}

/// A sum or a difference as an `fma`, which needs no guard where the driver leaves it whole.
fn as_fma<'b>(op: Binary, a: Reg<'b>, b: Reg<'b>) -> Reg<'b> {
    let factors = |value: Reg<'b>| value.factors().or(value.whole_product()).filter(|_| a != b);
    let sign = if op == Binary::Sub { -1.0 } else { 1.0 };
    let signed = |value: Reg<'b>| if op == Binary::Sub { -value } else { value };
    match (factors(a), factors(b)) {
        (_, Some([x, y])) => signed(x).fma(y, a),
        (Some([x, y]), _) => x.fma(y, signed(b)),
        _ => b.fma(b.like(sign).opaque(), a),
    }
}

impl Reg<'_> {
    /// The product, as an `fma` that adds -0 where that spares a guard. The -0 takes a register, so this is for
    /// tight loops.
    pub fn times(self, other: Self) -> Self {
        let [left, right] = [self, other].map(Sight::of);
        // Even inside an `fma`, a mask may become a select, and two constant factors one.
        let stays = |side: &Sight, other: Self| {
            !(side.mask || side.is_partial || (side.product && other.known().is_some()))
        };
        // A square needs no guard, but a plain sum of two would.
        let spares = if self == other {
            left.product || left.carried
        } else {
            left.joins_product() || right.joins_product()
        };
        let is_safe = stays(&left, other) && stays(&right, self) && !(left.native && right.native);
        if spares && is_safe && self.builder().has_exact_floats() {
            self.fma(other, -0.0)
        } else {
            self * other
        }
    }

    /// Whether it is an `fma` that the driver leaves whole.
    pub fn is_whole(self) -> bool {
        self.builder().has_exact_floats() && matches!(self.expr(), Expr::Fma(_))
    }

    /// The factors, if it is such an `fma` that adds -0: a product whose factors need no guard.
    pub(super) fn whole_product(self) -> Option<[Self; 2]> {
        let Expr::Fma(operands) = self.expr() else { return None };
        let [a, b, addend] = operands.map(|id| Reg::new(self.builder(), id));
        let is_nothing = addend.known().is_some_and(|own| own.float().to_bits() == (-0.0_f64).to_bits());
        (is_nothing && self.is_whole()).then_some([a, b])
    }

    /// The items of a sum or a product, which can then be [accumulated](Self::accumulate) in any grouping.
    pub fn terms(op: Binary, items: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut earlier = Sight::default();
        let terms = items.map(|item| {
            let sight = Sight::of(item);
            let hides = match op {
                Binary::Add => sight.sum || (sight.product && sight.meets(&earlier)),
                _ => sight.joins_product() || sight.native,
            };
            earlier.parts.extend(sight.parts);
            hidden_if(item, hides)
        });
        terms.collect()
    }

    /// This float, ready to be negated: `-(a - b)` is not `b - a` where it is zero.
    pub fn sign_kept(self) -> Self {
        hidden_if(self, Sight::of(self).sum)
    }
}
