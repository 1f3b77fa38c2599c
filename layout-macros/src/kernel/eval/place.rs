//! Variables, their fields and their elements: reading them, and assigning to them.

use std::rc::Rc;

use cosize_codegen::scalar::Binary;
use cosize_codegen::tile::{Bound, LocalArray, Op};
use syn::{Expr, ExprAssign, ExprIndex, Member};

use super::expr::Operator;
use super::stored::InTensor;
use super::{Binding, Evaluator, Hosting, Val};
use crate::kernel::graph::Node;
use crate::kernel::infer::{Need, Ty};
use crate::kernel::report::{Outcome, Reported, Site, all, listed};
use crate::kernel::syntax::{self, bare};
use crate::kernel::tree::{Shape, Tree};

pub(super) enum Place {
    /// Part of a value.
    Part {
        home: Home,
        steps: Vec<Step>,
        value: Val,
    },
    Stored(InTensor),
}

/// Where a value goes when a part of it is assigned.
pub(super) enum Home {
    Nowhere,
    Variable(usize),
    /// A small array that is updated in place at a subscript from data. No proof could tell that subscript from others,
    /// so the array is read and written whole.
    Array(InTensor),
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    Fixed(usize),
    /// An array's element, chosen at run time by an [`Op::Position`].
    Chosen(Node),
}

impl Evaluator<'_> {
    pub(super) fn read_expr(&mut self, expr: &Expr) -> Outcome<Val> {
        let place = self.place(expr)?;
        self.read(&place).inspect(|value| self.copies(value))
    }

    /// Notes that `value` is copied. A kernel copies every value, where Rust moves some.
    pub(super) fn copies(&mut self, value: &Val) {
        if value.any_shape(&|shape| matches!(shape, Shape::Struct(definition) if !definition.derives_copy()))
        {
            self.restrict(Hosting::Nowhere);
        }
    }

    fn read(&mut self, place: &Place) -> Outcome<Val> {
        match place {
            Place::Part { value, .. } => Ok(value.clone()),
            Place::Stored(place) => self.read_stored(place),
        }
    }

    pub(super) fn place(&mut self, expr: &Expr) -> Outcome<Place> {
        let unnamed = |value| Place::Part { home: Home::Nowhere, steps: Vec::new(), value };
        self.deeper(expr, |this| match bare(expr) {
            Expr::Path(path) if !this.is_run(expr) => {
                match syntax::as_ident(expr).and_then(|ident| this.variable(ident)) {
                    Some(variable) => this.variable_place(variable, expr),
                    None => this.named_constant(path).map(unnamed),
                }
            }
            _ if let Some(run) = this.run(expr) => Ok(unnamed(this.run_bounds(run?, Site::of(expr)).value())),
            Expr::Index(index) => match this.element(index) {
                Some(element) => element.map(Place::Stored),
                None => this.array_element(index),
            },
            Expr::Field(field) => {
                let (home, mut steps, whole) = match this.place(&field.base)? {
                    Place::Part { home, steps, value } => (home, steps, value),
                    Place::Stored(whole) => {
                        let position = this.field_position(&this.stored_type_of(&whole), &field.member)?;
                        return Ok(Place::Stored(this.stored_part(whole, position)));
                    }
                };
                let position = this.field_position(&this.type_of(&whole), &field.member)?;
                let Tree::Group(_, parts) = whole else { unreachable!("it has a field") };
                steps.push(Step::Fixed(position));
                Ok(Place::Part { home, steps, value: parts[position].clone() })
            }
            other => this.expr(other).map(unnamed),
        })
    }

    fn variable_place(&mut self, variable: usize, site: &Expr) -> Outcome<Place> {
        self.local_constant(variable)?;
        let name = &self.scope.variables[variable].name;
        let value = match &self.scope.variables[variable].binding {
            Binding::Value(value) => value.clone(),
            &Binding::Axis(axis) => Tree::Leaf(self.graph.node(Op::Extent(axis), Ty::U32)),
            Binding::Tensor(_) => {
                return self.fail(
                    site,
                    format!(
                        "`{name}` is a whole tensor; name one element, as in `{name}[i]` or `{name}[(i, j)]`"
                    ),
                );
            }
            Binding::Run { .. } => unreachable!("a segment is no variable"),
            Binding::Closure(_) => {
                return self
                    .fail(site, format!("`{name}` is a closure; call it, or pass it to `reduce` or `scan`"));
            }
            Binding::Constant(..) | Binding::Unfinished => {
                let message = format!(
                    "`{name}` is defined by itself, since a `const` is visible in its whole block; give one of them another name"
                );
                return self.fail(site, message);
            }
            Binding::Broken => return Err(Reported),
        };
        Ok(Place::Part { home: Home::Variable(variable), steps: Vec::new(), value })
    }

    pub(super) fn field_position(&mut self, ty: &Tree<Ty>, member: &Member) -> Outcome<usize> {
        let wanted = syntax::member_name(member);
        let fields = match ty {
            Tree::Group(Shape::Struct(definition), _) => definition.field_names(),
            Tree::Group(Shape::Tuple, parts) => {
                (0..parts.len()).map(|position| position.to_string()).collect()
            }
            Tree::Group(Shape::Range { inclusive: false, .. }, _) => vec!["start".into(), "end".into()],
            _ => Vec::new(),
        };
        match fields.iter().position(|field| *field == wanted) {
            Some(position) => Ok(position),
            None => self.fail(
                member,
                format!("`{}` has no field `{wanted}`; it has {}", self.describe(ty), listed(fields)),
            ),
        }
    }

    fn array_element(&mut self, index: &ExprIndex) -> Outcome<Place> {
        let array = self.place(&index.expr);
        let before = match &array {
            Ok(Place::Part { home: Home::Variable(variable), .. }) => self.contents(*variable),
            _ => None,
        };
        let subscript = self.scalar(&index.index);
        let (home, mut steps, mut array) = match array? {
            Place::Part { home, steps, value } => (home, steps, value),
            Place::Stored(place) if !self.is_merging && self.is_updated_whole(&place, subscript?) => {
                let array = self.read_stored(&place)?;
                (Home::Array(place), Vec::new(), array)
            }
            Place::Stored(place) => {
                let length = self.array_length(&self.stored_type_of(&place), index)?;
                return self.stored_item(place, length, subscript?, index).map(Place::Stored);
            }
        };
        // As in Rust, the array is read after its subscript, which may have assigned to it.
        if let (Some(Tree::Group(_, before)), &Home::Variable(variable)) = (before, &home)
            && let Some(now) = self.contents(variable)
            && !matches!(&now, Tree::Group(_, parts) if Rc::ptr_eq(parts, &before))
        {
            array = steps.iter().try_fold(now, |whole, &step| self.inner(&whole, step))?;
        }
        let length = self.array_length(&self.type_of(&array), index)?;
        let step = self.array_step(index, subscript?, length)?;
        steps.push(step);
        Ok(Place::Part { home, steps, value: self.inner(&array, step)? })
    }

    fn array_length(&mut self, ty: &Tree<Ty>, index: &ExprIndex) -> Outcome<usize> {
        match ty {
            Tree::Group(Shape::Array, parts) => Ok(parts.len()),
            _ => self.fail(index, format!("`{}` is not an array or a tensor", self.describe(ty))),
        }
    }

    fn contents(&self, variable: usize) -> Option<Val> {
        let Binding::Value(value) = &self.scope.variables[variable].binding else { return None };
        Some(value.clone())
    }

    pub(super) fn array_step(&mut self, index: &ExprIndex, subscript: Node, length: usize) -> Outcome<Step> {
        let span = index.bracket_token.span.join();
        self.need(self.graph.ty(subscript), Need::Meets(Bound::Integer), "a subscript", span)?;
        if !matches!(bare(&index.index), Expr::Lit(_)) {
            self.restrict(Hosting::ConstantsOnly);
        }
        let fixed = self.decide_subscript(subscript, span);
        if let Some(at) = fixed.and_then(|at| usize::try_from(at).ok()).filter(|&at| at < length) {
            return Ok(Step::Fixed(at));
        }
        if fixed.is_some() || length == 0 {
            let at = fixed.map_or("this".into(), |at| at.to_string());
            return self.fail(&index.index, format!("{at} is out of range for an array of {length}"));
        }
        self.at(span);
        let own = LocalArray { name: array_name(&index.expr), length: length as u32 };
        let arrays = &mut self.graph.kernel.arrays;
        let array = arrays.ids().find(|&array| arrays[array] == own).unwrap_or_else(|| arrays.push(own));
        let subscript = self.unnarrowed(subscript, span.into());
        let guard = self.guard_for(&[subscript]);
        Ok(Step::Chosen(self.graph.node(Op::Position { array, subscript, guard }, Ty::U32)))
    }

    /// The part of `whole` at `step`. Outside an array, it is zeros.
    pub(super) fn inner(&mut self, whole: &Val, step: Step) -> Outcome<Val> {
        let Tree::Group(_, parts) = whole else { unreachable!("a step is into a group") };
        let position = match step {
            Step::Fixed(at) => return Ok(parts[at].clone()),
            Step::Chosen(position) => position,
        };
        // Made even where it chooses between zeros, so that the subscript is always checked.
        let condition = self.is_at(position, 0);
        let mut value = parts[0].map(&mut |then| {
            let ty = self.graph.ty(then);
            let otherwise = self.graph.integer(0, ty);
            self.graph.node(Op::Select { condition, then, otherwise }, ty)
        });
        for (at, part) in parts.iter().enumerate().skip(1) {
            let here = self.is_at(position, at);
            value = self.select(here, part, &value)?;
        }
        Ok(value)
    }

    fn is_at(&mut self, position: Node, at: usize) -> Node {
        let at = self.graph.literal(at as u32);
        self.graph.binary(Binary::Eq, position, at)
    }

    pub(super) fn assign(&mut self, assign: &ExprAssign) -> Outcome<Val> {
        let value = self.expr(&assign.right);
        self.assign_to(&assign.left, value, &assign.right).map(|()| Tree::unit())
    }

    fn assign_to(&mut self, target: &Expr, value: Outcome<Val>, source: &Expr) -> Outcome<()> {
        match bare(target) {
            Expr::Infer(_) => value.map(drop),
            Expr::Tuple(targets) => match value? {
                Tree::Group(Shape::Tuple, parts) if parts.len() == targets.elems.len() => {
                    let pairs = targets.elems.iter().zip(parts.iter());
                    all(pairs.map(|(target, part)| self.assign_to(target, Ok(part.clone()), target)))
                        .map(drop)
                }
                value => self.fail(target, format!("this does not fit `{}`", self.describe_value(&value))),
            },
            _ => {
                let place = self.place(target)?;
                self.write(place, target, value, source)
            }
        }
    }

    /// `target op= operand`.
    pub(super) fn update(&mut self, target: &Expr, operator: Operator, operand: &Expr) -> Outcome<Val> {
        let (right, place) = (self.expr(operand), self.place(target));
        let place = place?;
        let new =
            self.read(&place).and_then(|old| self.operate(operator, (&old, target), (&right?, operand)));
        self.write(place, target, new, operand).map(|()| Tree::unit())
    }

    fn write(&mut self, place: Place, target: &Expr, new: Outcome<Val>, source: &Expr) -> Outcome<()> {
        let (variable, steps, old) = match place {
            Place::Stored(place) => return self.write_stored(&place, &new?, source),
            Place::Part { home: Home::Variable(variable), steps, value } => (variable, steps, value),
            Place::Part { home: Home::Array(place), steps, value } => {
                let (new, old) = (new?, self.read_stored(&place)?);
                self.unify(&self.type_of(&value), &new, source)?;
                let new = self.replaced(&old, &steps, &new)?;
                return self.write_stored(&place, &new, source);
            }
            Place::Part { .. } => {
                return self.fail(target, "only a `let mut` variable or a tensor's element can be assigned");
            }
        };
        let declared = self.scope.variables[variable].clone();
        let name = &declared.name;
        let (true, Binding::Value(whole)) = (declared.mutable, &declared.binding) else {
            return self.fail(target, format!("`{name}` is not mutable; declare it with `let mut`"));
        };
        if declared.is_captured {
            return self.fail(
                target,
                format!("a closure cannot assign to `{name}` outside it; return the new value"),
            );
        }
        if declared.loops != self.loops.len() {
            let message = format!(
                "the steps of this loop run in parallel, so they cannot assign to `{name}` outside it; \
                 write `let {name} = reduce(sum, N, |n| ..)`, a `scan`, or for steps in turn, `for n in 0..N`"
            );
            return self.fail(target, message);
        }
        let new = new?;
        self.unify(&self.type_of(&old), &new, source)?;
        self.name(&new, name);
        self.scope.variables[variable].binding = Binding::Value(self.replaced(whole, &steps, &new)?);
        Ok(())
    }

    /// `whole`, with `new` at the end of `steps`.
    fn replaced(&mut self, whole: &Val, steps: &[Step], new: &Val) -> Outcome<Val> {
        let (Tree::Group(shape, parts), [step, rest @ ..]) = (whole, steps) else { return Ok(new.clone()) };
        self.spend(parts.len() / 16)?;
        let parts = parts.iter().enumerate().map(|(at, part)| match *step {
            Step::Fixed(chosen) if chosen == at => self.replaced(part, rest, new),
            Step::Fixed(_) => Ok(part.clone()),
            Step::Chosen(position) => {
                let (here, changed) = (self.is_at(position, at), self.replaced(part, rest, new)?);
                self.select(here, &changed, part)
            }
        });
        Ok(Tree::Group(shape.clone(), parts.collect::<Outcome<_>>()?))
    }
}

/// What an index error calls the array that `expr` is.
fn array_name(expr: &Expr) -> String {
    match bare(expr) {
        Expr::Path(path) => syntax::last_name(&path.path),
        Expr::Field(field) => format!("{}.{}", array_name(&field.base), syntax::member_name(&field.member)),
        Expr::Index(index) => format!("{}[..]", array_name(&index.expr)),
        Expr::Call(call) => format!("{}(..)", array_name(&call.func)),
        _ => "[..]".into(),
    }
}
