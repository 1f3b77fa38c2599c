//! Paths that are not variables: the constants of types, and the user's own.

use std::f64::consts;
use std::rc::Rc;

use cosize_codegen::dtype::Dtype;
use cosize_codegen::scalar::Scalar;
use cosize_codegen::tile::{Bound, NO_INDEX, Op, Type};
use proc_macro2::Ident;
use syn::{Block, ExprPath, Item, ItemConst, Stmt};

use super::{Binding, Evaluator, Hosting, Val};
use crate::kernel::graph::Node;
use crate::kernel::infer::{Need, Ty};
use crate::kernel::report::{Outcome, Reported, all};
use crate::kernel::syntax;
use crate::kernel::tree::Tree;

const FLOATS: [(&str, f64); 22] = [
    ("INFINITY", f64::INFINITY),
    ("NEG_INFINITY", f64::NEG_INFINITY),
    ("NAN", f64::NAN),
    ("PI", consts::PI),
    ("TAU", consts::TAU),
    ("E", consts::E),
    ("SQRT_2", consts::SQRT_2),
    ("LN_2", consts::LN_2),
    ("LN_10", consts::LN_10),
    ("LOG2_E", consts::LOG2_E),
    ("LOG2_10", consts::LOG2_10),
    ("LOG10_E", consts::LOG10_E),
    ("LOG10_2", consts::LOG10_2),
    ("FRAC_1_PI", consts::FRAC_1_PI),
    ("FRAC_2_PI", consts::FRAC_2_PI),
    ("FRAC_1_SQRT_2", consts::FRAC_1_SQRT_2),
    ("FRAC_2_SQRT_PI", consts::FRAC_2_SQRT_PI),
    ("FRAC_PI_2", consts::FRAC_PI_2),
    ("FRAC_PI_3", consts::FRAC_PI_3),
    ("FRAC_PI_4", consts::FRAC_PI_4),
    ("FRAC_PI_6", consts::FRAC_PI_6),
    ("FRAC_PI_8", consts::FRAC_PI_8),
];

impl Evaluator<'_> {
    pub(super) fn named_constant(&mut self, expr: &ExprPath) -> Outcome<Val> {
        let path = &expr.path;
        let names = syntax::segment_names(path);
        let (last, owner) = names.split_last().expect("a path has a segment");
        let ident = &path.segments[owner.len()].ident;
        let in_consts = owner.strip_suffix(&["consts".into()]);
        let ty = match &expr.qself {
            Some(qself) => Some(self.scalar_type(&qself.ty)?),
            None => self.scalar_named(in_consts.unwrap_or(owner), ident.span().into()),
        };
        if let Some(ty) = ty {
            // Rust keeps the mathematical constants in `std::f32::consts`, and no others. Its `bool` has none.
            let is_mathematical = FLOATS[3..].iter().any(|(name, _)| name == last);
            if is_mathematical != in_consts.is_some_and(|module| module.len() == 2) || ty == Ty::BOOL {
                self.restrict(Hosting::Nowhere);
            }
            let root = match expr.qself.as_ref().map(|qself| syntax::bare_type(&qself.ty)) {
                Some(syn::Type::Path(owner)) => &owner.path,
                _ => path,
            };
            let is_item = self.in_constant && self.library.is_defining() && self.scope.first_visible == 0;
            let is_hosted = is_item && self.hosting != Hosting::Nowhere;
            if is_hosted && root.segments[0].ident == "usize" && last != "MIN" {
                let message = format!(
                    "`usize::{last}` differs between the host and a kernel, where `usize` has 32 bits; write `u32::{last}`"
                );
                return self.fail(expr, message);
            }
            let is_generic =
                self.scope.types.iter().any(|(name, _)| *name == syntax::name(&root.segments[0].ident));
            return self.type_constant(ty, is_generic, ident).map(Tree::Leaf);
        }
        if last == "NO_INDEX" {
            self.restrict(Hosting::Nowhere);
            return Ok(Tree::Leaf(self.graph.literal(NO_INDEX)));
        }
        if !last.starts_with(char::is_uppercase) {
            return self.fail(path, format!("there is no variable `{last}` here; a value from outside is a parameter or a `#[device] const`"));
        }
        let definition = self.definition(path)?;
        let Item::Const(item) = &definition.item else {
            return self.fail(path, format!("`{}` is not a constant", definition.name()));
        };
        let scope = self.instantiate(&definition, path)?;
        let outer = std::mem::replace(&mut self.hosting, Hosting::Anywhere);
        let value = self.inside(scope, |this| this.constant_item(item));
        if let (&Ok(Tree::Leaf(node)), None, false) =
            (&value, &self.scope.uses, self.hosting == Hosting::Nowhere)
        {
            self.shadows.constants.entry(syntax::path_name(path)).or_insert_with(|| (path.clone(), node));
        }
        self.restrict(outer);
        value
    }

    /// Declares and evaluates the constants of `block`, each of which is visible in the whole of it.
    pub(super) fn local_constants(&mut self, block: &Block) -> Outcome<()> {
        let items = block.stmts.iter().filter_map(|statement| match statement {
            Stmt::Item(Item::Const(item)) => Some(item),
            _ => None,
        });
        let first = self.scope.variables.len();
        let end = first + items.clone().count();
        let declared = all(items.map(|item| {
            let name = syntax::name(&item.ident);
            let is_new = name == "_" || self.scope.variables[first..].iter().all(|other| other.name != name);
            self.declare_item(name.clone(), Binding::Constant(Rc::new(item.clone()), end));
            if is_new {
                Ok(())
            } else {
                self.fail(&item.ident, format!("this block already has a constant `{name}`"))
            }
        }));
        declared.and(all((first..end).map(|variable| self.local_constant(variable)))).map(drop)
    }

    /// Evaluates the variable at this position, if it is a constant that is still waiting.
    pub(super) fn local_constant(&mut self, variable: usize) -> Outcome<()> {
        let (item, visible) = match self.scope.variables[variable].binding.clone() {
            Binding::Constant(item, visible) => (item, visible),
            Binding::Broken => return Err(Reported),
            _ => return Ok(()),
        };
        self.scope.variables[variable].binding = Binding::Unfinished;
        let hidden = self.scope.variables.split_off(visible);
        let outer = std::mem::replace(&mut self.scope.first_visible, visible);
        let value = self.constant_item(&item);
        self.scope.first_visible = outer;
        self.scope.variables.extend(hidden);
        self.scope.variables[variable].binding = value.clone().map_or(Binding::Broken, Binding::Value);
        value.map(drop)
    }

    pub fn constant_item(&mut self, item: &ItemConst) -> Outcome<Val> {
        let outer = std::mem::replace(&mut self.in_constant, true);
        let (ty, value) = (self.ty(&item.ty), self.expr(&item.expr));
        self.in_constant = outer;
        let value = value?;
        self.unify(&ty?, &value, &item.expr).map(|()| value)
    }

    fn type_constant(&mut self, ty: Ty, is_generic: bool, ident: &Ident) -> Outcome<Node> {
        let name = ident.to_string();
        self.at(ident.span());
        if let Some(&(_, value)) = FLOATS.iter().find(|(known, _)| *known == name) {
            self.need(ty, Need::Meets(Bound::Float), format_args!("`{name}`"), ident.span())?;
            return Ok(self.graph.float(value, ty));
        }
        // Inside a generic helper `T::MAX` is infinite for floats, whatever the caller's type is.
        let concrete = match ty {
            Ty::Known(Type::Concrete(dtype)) if !is_generic => Some(dtype),
            _ => None,
        };
        let float = concrete.filter(|dtype| dtype.is_float());
        let node = match (&*name, float) {
            ("MIN", None) => self.graph.node(Op::Lowest, ty),
            ("MAX", None) => self.graph.node(Op::Highest, ty),
            ("MIN" | "MAX", Some(dtype)) => {
                let infinity = if name == "MIN" { Scalar::lowest(dtype) } else { Scalar::highest(dtype) };
                self.graph.literal(Scalar::from_bits(dtype, infinity.bits() - 1))
            }
            ("EPSILON", Some(dtype)) => {
                let next = Scalar::from_bits(dtype, Scalar::from_float(dtype, 1.0).bits() + 1);
                self.graph.float(next.float() - 1.0, ty)
            }
            ("MIN_POSITIVE", Some(dtype)) => {
                self.graph.literal(Scalar::from_bits(dtype, 1 << fraction_bits(dtype)))
            }
            ("BITS", None) => {
                let (zero, count) = (self.graph.integer(0, ty), Ident::new("count_zeros", ident.span()));
                self.need(ty, Need::Meets(Bound::Integer), "`BITS`", ident.span())?;
                self.scalar_method(&count, zero, &[])?
            }
            _ => {
                let message = "every type has `MIN` and `MAX`; integers have `BITS`; floats have `INFINITY`, `NEG_INFINITY`, `NAN`, \
                               `PI` and the like; and a float that is not generic has `EPSILON` and `MIN_POSITIVE`";
                return self.fail(ident, message);
            }
        };
        Ok(node)
    }
}

fn fraction_bits(float: Dtype) -> u32 {
    Scalar::highest(float).bits().trailing_zeros()
}
