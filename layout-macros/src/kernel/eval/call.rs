//! Calls, which are inlined.

use std::slice::from_ref;

use cosize_codegen::dtype::Dtype;
use cosize_codegen::tile::{Bound, Op, Type};
use proc_macro2::Ident;
use syn::{Expr, ExprCall, FnArg, GenericArgument, Generics, Item, ItemFn, Path, ReturnType};

use super::jumps::Landing;
use super::{Evaluator, Hosting, Scope, Val};
use crate::kernel::definition::Definition;
use crate::kernel::graph::{Node, is_arithmetic};
use crate::kernel::infer::{Kind, Need, Ty};
use crate::kernel::report::{Outcome, Reported, Site, all, counted};
use crate::kernel::syntax;
use crate::kernel::tree::Tree;

/// A value that is passed, and where it is written.
pub type Argument = (Val, Site);

impl Evaluator<'_> {
    pub(super) fn arguments<'e>(
        &mut self,
        written: impl IntoIterator<Item = &'e Expr>,
    ) -> Outcome<Vec<Argument>> {
        all(written.into_iter().map(|expr| Ok((self.expr(expr)?, Site::of(expr)))))
    }

    pub(super) fn call(&mut self, call: &ExprCall) -> Outcome<Val> {
        if let Some(callee) = self.callee(&call.func) {
            let arguments = call.args.iter().map(|argument| self.expr(argument)).collect();
            return self.call_closure(&callee, arguments, Site::of(&call.func));
        }
        let Some(path) = syntax::as_path(&call.func).filter(|_| self.binding(&call.func).is_none()) else {
            if let Some(super::Binding::Broken) = self.binding(&call.func) {
                return Err(Reported);
            }
            return self.fail(
                &call.func,
                "only a `#[device]` function or a closure can be called; a tensor is subscripted, as in `x[(i, j)]`",
            );
        };
        let names = syntax::segment_names(path);
        let (last, owner) = names.split_last().expect("a path has a segment");
        let function = &path.segments[owner.len()].ident;
        match &**last {
            "reduce" => return self.reduce(call),
            "grid" => {
                return self.fail(path, "a grid is for a loop, as in `for (m, n) in grid(M, N) { .. }`");
            }
            "scan" => {
                return self.fail(
                    path,
                    "a scan is for a loop, as in `for (c, total) in scan(sum, C, |c| x[c]) { .. }`",
                );
            }
            name if owner.is_empty() && syntax::RESERVED_CALLS.contains(&name) => {
                return self.fail(path, "maths is written with methods, as in `a.max(b)` and `x.ln()`, and a sum with `reduce(sum, ..)`");
            }
            _ => {}
        }
        if let Some(ty) = self.scalar_named(owner, function.span().into()) {
            let arguments = self.arguments(&call.args)?;
            return self.associated_function(ty, function, arguments);
        }
        let (definition, arguments) = (self.definition(path), self.arguments(&call.args));
        let (definition, arguments) = (definition?, arguments?);
        match &definition.item {
            Item::Fn(item) => {
                self.not_constant();
                self.expect_count(item.sig.inputs.len(), arguments.len(), function)?;
                let scope = self.instantiate(&definition, path)?;
                self.inside(scope, |this| this.run_function(item, arguments))
            }
            Item::Struct(item) if matches!(item.fields, syn::Fields::Unnamed(_)) => {
                self.expect_count(item.fields.len(), arguments.len(), function)?;
                let Tree::Group(shape, types) = self.struct_type(path)?.1 else {
                    unreachable!("a struct is a group")
                };
                all(types.iter().zip(&arguments).map(|(ty, (value, site))| self.unify(ty, value, *site)))?;
                Ok(Tree::Group(shape, arguments.into_iter().map(|(value, _)| value).collect()))
            }
            _ => self.fail(path, format!("`{}` is not a function", definition.name())),
        }
    }

    pub(super) fn expect_count(&mut self, expected: usize, given: usize, name: &Ident) -> Outcome<()> {
        if expected == given {
            Ok(())
        } else {
            self.fail(name, format!("`{name}` takes {}, not {given}", counted(expected, "argument")))
        }
    }

    /// `f32::from_bits(x)`, or a method called as `f32::max(a, b)`.
    fn associated_function(&mut self, ty: Ty, name: &Ident, arguments: Vec<Argument>) -> Outcome<Val> {
        let from_bits = name == "from_bits";
        let (Some((first, site)), true) =
            (arguments.first(), from_bits || !name.to_string().starts_with("from"))
        else {
            return self.fail(name, "convert with `as`, join bytes with `<<` and `|`, and write a constant as a literal or as `f32::MAX`");
        };
        let expected = if from_bits { self.bits_type(ty, name)? } else { ty };
        self.unify(&Tree::Leaf(expected), first, *site)?;
        let &Tree::Leaf(first) = first else { unreachable!("it has a scalar type") };
        if !from_bits {
            self.not_constant();
            return self.method(name, first, &arguments[1..]);
        }
        self.expect_count(1, arguments.len(), name)?;
        self.at(name.span());
        Ok(Tree::Leaf(self.graph.node(Op::Bitcast(first), ty)))
    }

    /// A method of a scalar. A subscript's overflow is not looked for inside one, except in a power.
    pub(super) fn method_as_term(
        &mut self,
        name: &Ident,
        receiver: Node,
        arguments: &[Argument],
    ) -> Outcome<Node> {
        let meets = |this: &Self, node, bound| matches!(this.graph.ty(node), Ty::Known(known) if this.graph.kernel.meets(known, bound));
        if let (true, [low, high]) = (name == "clamp" && meets(self, receiver, Bound::Integer), arguments) {
            // With no select, its range is plain to see, and it does not hide a skipped index.
            let raised = self.scalar_method(&Ident::new("max", name.span()), receiver, from_ref(low))?;
            return self.scalar_method(&Ident::new("min", name.span()), raised, from_ref(high));
        }
        let result = self.scalar_method(name, receiver, arguments)?;
        let ty = self.graph.ty(result);
        let is_float =
            meets(self, result, Bound::Float) || self.graph.types.kind(ty) == Some(Kind::FloatLiteral);
        let is_term = is_float || ty == Ty::BOOL || name == "pow" || !is_arithmetic(self.graph.op(result));
        Ok(if is_term { result } else { self.graph.node(Op::Bitcast(result), ty) })
    }

    /// The unsigned type that holds the bits of the float `ty`.
    pub(super) fn bits_type(&mut self, ty: Ty, name: &Ident) -> Outcome<Ty> {
        // Rust refuses to guess here, and f64 has no such method.
        self.graph.types.unify(&self.graph.kernel, ty, Ty::of(Dtype::F32));
        match self.graph.types.force(ty) {
            Type::Concrete(Dtype::F32) => Ok(Ty::U32),
            Type::Concrete(Dtype::F16 | Dtype::Bf16) => Ok(Ty::of(Dtype::U16)),
            _ => self.fail(name, format!("`{name}` is for f32, f16 and bf16; convert with `as` first")),
        }
    }

    /// The scope of an imported item, with the type arguments that `path` gives or that will be inferred.
    pub(super) fn instantiate(&mut self, definition: &Definition, path: &Path) -> Outcome<Scope> {
        let name = &path.segments.last().expect("a path has a segment").ident;
        let mut scope = self.generic_scope(definition.generics(), &syntax::arguments(path), name)?;
        if definition.is_generic() {
            self.restrict(Hosting::Nowhere);
        }
        scope.uses = Some(definition.uses.clone());
        Ok(scope)
    }

    pub(super) fn generic_scope(
        &mut self,
        generics: &Generics,
        given: &[&GenericArgument],
        name: &Ident,
    ) -> Outcome<Scope> {
        let params = self.bounds(generics)?;
        if !given.is_empty() && given.len() != params.len() {
            return self.fail(
                name,
                format!("`{name}` has {}, not {}", counted(params.len(), "type parameter"), given.len()),
            );
        }
        let types = all(params.into_iter().enumerate().map(|(at, (param, bound))| {
            let ty = match given.get(at) {
                Some(argument) => self.type_argument(argument)?,
                None => self.inferred(name.span().into()),
            };
            self.need(ty, Need::Meets(bound), format_args!("`{name}`"), name.span())?;
            Ok(((syntax::name(param), ty), bound))
        }))?;
        let (types, bounds) = types.into_iter().unzip();
        Ok(Scope { types, bounds, caller: Some(self.at(name.span())), ..Scope::default() })
    }

    pub(super) fn inside<T>(&mut self, scope: Scope, run: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.scope, scope);
        let result = run(self);
        self.scope = outer;
        result
    }

    /// Runs `function` in the current scope, which is its own.
    pub fn run_function(&mut self, function: &ItemFn, arguments: Vec<Argument>) -> Outcome<Val> {
        let inputs = self.typed_inputs(function)?;
        let types = all(inputs.iter().map(|input| self.ty(&input.ty)))?;
        all(types.iter().zip(&arguments).map(|(ty, (value, site))| self.unify(ty, value, *site)))?;
        self.check_type_arguments()?;
        all(inputs.iter().zip(arguments).map(|(input, (value, _))| self.bind(&input.pat, Ok(value))))?;
        let ReturnType::Type(_, output) = &function.sig.output else {
            return self
                .fail(&function.sig.ident, "a helper cannot write to tensors, so it must return a value");
        };
        let expected = self.ty(output);
        let value = self.landing(Landing::Function, None, |this| this.block(&function.block));
        let (expected, mut value) = (expected?, value?);
        // It never returns, which is the error of its endless loop.
        if std::mem::take(&mut self.jumps.has_left) {
            value = expected.map(&mut |ty| self.graph.integer(0, ty));
        }
        match function.block.stmts.last() {
            Some(last) => self.unify(&expected, &value, last)?,
            None => self.unify(&expected, &value, output)?,
        }
        Ok(value)
    }

    /// A type argument that misses its bound is reported at the call, and not again from the body.
    fn check_type_arguments(&mut self) -> Outcome<()> {
        let mut arguments =
            self.scope.types.iter().map(|&(_, ty)| self.graph.types.resolve(ty)).zip(&self.scope.bounds);
        let missed = arguments.find(|&(ty, &bound)| match ty {
            Ty::Known(known) => !self.graph.kernel.meets(known, bound),
            // The body would be evaluated with the methods of integers.
            Ty::Open(_) => bound == Bound::Float && self.graph.types.kind(ty) == Some(Kind::IntegerLiteral),
        });
        match missed {
            None => Ok(()),
            // The demand that came with the type reports it.
            Some((Ty::Known(_), _)) => Err(Reported),
            Some(_) => self.fail(
                self.report.site(self.scope.caller.unwrap_or_default()),
                "this needs a float, but is given an integer; a float literal has a point, as in `2.0`",
            ),
        }
    }

    pub fn typed_inputs<'f>(&mut self, function: &'f ItemFn) -> Outcome<Vec<&'f syn::PatType>> {
        all(function.sig.inputs.iter().map(|input| match input {
            FnArg::Typed(input) => Ok(input),
            FnArg::Receiver(_) => self.fail(input, "this cannot be a method; write a free function"),
        }))
    }
}
