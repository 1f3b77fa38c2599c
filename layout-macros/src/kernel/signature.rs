//! A kernel's parameters.

use cosize_codegen::arena::Id;
use cosize_codegen::dtype::Dtype;
use cosize_codegen::tile::{self, Axis, IndexPolicy, Op, Param, Role};
use proc_macro2::Ident;
use quote::ToTokens;
use syn::{Expr, GenericArgument, Pat, PatType, Type};

use super::eval::{Binding, Evaluator, as_pair};
use super::infer::Ty;
use super::report::{Outcome, Site, all};
use super::syntax::{self, bare_type};
use super::tree::Tree;

const KINDS: &str = "a kernel's parameter is `In<T, (M, N)>`, `Out<T, ..>`, `InOut<T, ..>`, `In<Index<V>, ..>`, \
                     `In<Distinct<V>, ..>`, `Segments<B, K>`, `Extent<N>` or a value such as `f32`, `[f32; 3]` or a `#[device]` struct";

/// What the name of the axis of offsets has after that of their segments. A kernel cannot name it.
const ENDS: &str = " + 1";

/// A parameter as the launcher takes it.
pub struct Input {
    pub name: Ident,
    /// One, or one for each scalar of an array or a struct. None after an error.
    pub params: Option<Vec<Id<Param>>>,
    /// If it or its elements are arrays or structs: that type, and how it is written.
    pub compound: Option<(Tree<Ty>, Type)>,
}

/// What a parameter's type says.
struct Kind {
    role: Role,
    ty: tile::Type,
    shape: Vec<Id<Axis>>,
    compound: Option<(Tree<Ty>, Type)>,
}

impl Kind {
    fn new(role: Role, ty: impl Into<tile::Type>, shape: Vec<Id<Axis>>) -> Self {
        Self { role, ty: ty.into(), shape, compound: None }
    }
}

/// The name of a type such as `In<T, N>`, and its arguments.
fn constructor(ty: &Type) -> Option<(String, Vec<&GenericArgument>)> {
    match bare_type(ty) {
        Type::Path(path) if path.qself.is_none() => {
            Some((syntax::last_name(&path.path), syntax::arguments(&path.path)))
        }
        _ => None,
    }
}

impl Evaluator<'_> {
    /// Declares the parameters and their axes.
    pub fn parameters(&mut self, inputs: &[&PatType]) -> Vec<Input> {
        let mut declared: Vec<Input> = Vec::new();
        for (position, input) in inputs.iter().enumerate() {
            let name = match &*input.pat {
                Pat::Ident(name)
                    if declared
                        .iter()
                        .any(|other| syntax::name(&other.name) == syntax::name(&name.ident)) =>
                {
                    self.fail(name, "there is already a parameter with this name")
                }
                Pat::Ident(name) if name.by_ref.is_none() && name.subpat.is_none() => Ok(name.ident.clone()),
                Pat::Wild(_) => Ok(quote::format_ident!("_{position}")),
                other => self.fail(other, "a kernel's parameter has a plain name"),
            };
            let made = name.clone().and_then(|name| self.parameter(name, input));
            let name = name.unwrap_or_else(|_| quote::format_ident!("_{position}"));
            declared.push(made.unwrap_or(Input { name, params: None, compound: None }));
        }
        let axes = self.graph.kernel.axes.clone();
        for (id, axis) in axes.iter().filter(|(_, axis)| axis.fixed.is_none() && !axis.name.ends_with(ENDS)) {
            self.declare_item(axis.name.clone(), Binding::Axis(id));
        }
        for (Input { name, params, compound }, input) in declared.iter().zip(inputs) {
            if axes.iter().any(|(_, axis)| axis.name == syntax::name(name)) {
                self.report.error(
                    name,
                    "an axis has this name; name axes in upper case and parameters in lower case",
                );
            }
            let binding =
                params.as_ref().map_or(Binding::Broken, |params| self.parameter_value(params, compound));
            // Only a value can be assigned as a whole, so on a tensor or an extent `mut` means nothing.
            let mutable = matches!((&*input.pat, &binding), (Pat::Ident(name), Binding::Value(_)) if name.mutability.is_some());
            self.declare(name, binding, mutable);
        }
        declared
    }

    fn parameter_value(&mut self, params: &[Id<Param>], compound: &Option<(Tree<Ty>, Type)>) -> Binding {
        match self.graph.kernel.params[params[0]].role {
            Role::Extent(axis) => Binding::Axis(axis),
            Role::Scalar => {
                let scalars = Vec::from_iter(params.iter().map(|&id| {
                    let Param { ty, location, name, .. } = self.graph.kernel.params[id].clone();
                    self.graph.here = location;
                    let node = self.graph.node(Op::Argument(id), Ty::Known(ty));
                    self.graph.kernel.values[node].name = Some(name);
                    node
                }));
                Binding::Value(compound.as_ref().map_or(Tree::Leaf(scalars[0]), |(ty, _)| ty.refill(scalars)))
            }
            _ => Binding::Tensor(params[0]),
        }
    }

    fn parameter(&mut self, name: Ident, input: &PatType) -> Outcome<Input> {
        let Kind { role, ty, shape, compound } = self.kind(&input.ty)?;
        let mut param =
            Param { name: syntax::name(&name), role, ty, shape, inner: None, location: self.at(&name) };
        for attribute in &input.attrs {
            let is_tensor =
                !matches!(role, Role::Scalar | Role::Extent(_) | Role::Segments { .. }) && compound.is_none();
            if attribute.path().is_ident("layout") && is_tensor && param.inner.is_none() {
                let expr = self.parsed(attribute.parse_args())?;
                // Without its layout the parameter can still be used, so the body still reports.
                param.inner = self
                    .library
                    .layout(&expr, &mut self.report)
                    .inspect_err(|_| self.is_complete = false)
                    .ok();
                param.location = self.at(Site::of(&expr));
            } else if !syntax::is_inert(&syntax::path_name(attribute.path())) {
                return self.fail(
                    attribute,
                    "the one attribute of a parameter is a single `#[layout(..)]`, on a tensor of scalars",
                );
            }
        }
        let params = &mut self.graph.kernel.params;
        let params = match &compound {
            Some((ty, _)) if role == Role::Scalar => {
                let scalars = ty.paths().into_iter().zip(ty.leaves()).map(|(path, scalar)| {
                    let Ty::Known(ty) = scalar else { unreachable!("its type is written out") };
                    params.push(Param { name: format!("{}{path}", param.name), ty, ..param.clone() })
                });
                scalars.collect()
            }
            _ => vec![params.push(param)],
        };
        if let Some((ty, _)) = compound.as_ref().filter(|_| role != Role::Scalar) {
            self.element_types.insert(params[0], ty.clone());
        }
        Ok(Input { name, params: Some(params), compound })
    }

    fn kind(&mut self, ty: &Type) -> Outcome<Kind> {
        let (name, arguments) = match constructor(ty) {
            Some(found) => found,
            None if matches!(bare_type(ty), Type::Array(_)) => Default::default(),
            None => return self.fail(ty, KINDS),
        };
        match (&*name, &arguments[..]) {
            ("In" | "Out" | "InOut", [GenericArgument::Type(element), shape]) => {
                let (kind, shape) = (self.element_kind(&name, element), self.shape(shape));
                let (kind, shape) = (kind?, shape?);
                Ok(Kind { shape: [shape, kind.shape].concat(), ..kind })
            }
            ("Segments", [count, items]) => {
                let (count, items) = (self.axis_argument(count), self.axis_argument(items));
                let (count, items) = (count?, items?);
                let ends = format!("{}{ENDS}", self.graph.kernel.axes[count].name);
                Ok(Kind::new(Role::Segments { count, items }, Dtype::U32, vec![self.named_axis(&ends)]))
            }
            ("Extent", [axis]) => {
                Ok(Kind::new(Role::Extent(self.axis_argument(axis)?), Dtype::U32, Vec::new()))
            }
            ("usize", []) => self.fail(
                ty,
                "a size is passed as `Extent<N>`, and any other number with a fixed width, such as `u32`",
            ),
            ("In" | "Out" | "InOut" | "Segments" | "Extent" | "Tensor" | "Vec", _) => self.fail(ty, KINDS),
            _ => self.stored_kind(Role::Scalar, ty),
        }
    }

    /// Its shape is the axes within an element.
    fn element_kind(&mut self, kind: &str, element: &Type) -> Outcome<Kind> {
        let role = match constructor(element) {
            Some((name, arguments)) if name == "Index" || name == "Distinct" => {
                let ("In", [into]) = (kind, &arguments[..]) else {
                    return self.fail(
                        element,
                        format!(
                            "indices are read through `In<{name}<V>, ..>`, and written as `Out<u32, ..>`"
                        ),
                    );
                };
                let role = Role::Index {
                    into: self.axis_argument(into)?,
                    distinct: name == "Distinct",
                    policy: IndexPolicy::default(),
                };
                return Ok(Kind::new(role, Dtype::U32, Vec::new()));
            }
            _ if kind == "In" => Role::In,
            _ if kind == "Out" => Role::Out,
            _ => Role::InOut,
        };
        self.stored_kind(role, element)
    }

    /// A value that the host passes, or the elements of a tensor.
    fn stored_kind(&mut self, role: Role, written: &Type) -> Outcome<Kind> {
        if let Some(Ty::Known(known)) = self.plain_scalar(written) {
            return Ok(Kind::new(role, known, Vec::new()));
        }
        let (ty, core) = (self.ty(written)?, syntax::innermost_type(written));
        let is_struct = matches!(core, Type::Path(_)) && ty.has_struct();
        let is_written_out = ty.leaves().iter().all(|scalar| matches!(scalar, Ty::Known(_)));
        if !is_written_out
            || ty.leaves().is_empty()
            || !(is_struct || as_pair(core).is_some() || self.plain_scalar(core).is_some())
        {
            return self.fail(
                written,
                "expected a type such as `f32`, `u8` or `bool`, a type parameter, `T::Acc`, a `#[device]` struct, or an array of one",
            );
        }
        let kind = match role {
            Role::Scalar => Kind::new(role, Dtype::U32, Vec::new()),
            _ => self.units_of(&ty, written).map(|(unit, axis)| Kind::new(role, unit, vec![axis]))?,
        };
        Ok(Kind { compound: Some((ty, written.clone())), ..kind })
    }

    fn shape(&mut self, shape: &GenericArgument) -> Outcome<Vec<Id<Axis>>> {
        if let GenericArgument::Type(ty) = shape
            && let Type::Tuple(axes) = bare_type(ty)
        {
            return all(axes.elems.iter().map(|axis| self.axis(axis)));
        }
        // Rust answers `(N, 2)` by asking for `{ (N, 2) }`.
        if let GenericArgument::Const(Expr::Block(block)) = shape
            && let [syn::Stmt::Expr(axes, None)] = &block.block.stmts[..]
        {
            return all(syntax::members(axes).into_iter().map(|axis| match syntax::as_ident(axis) {
                Some(name) => Ok(self.named_axis(&syntax::name(name))),
                None => self.fixed_axis(axis),
            }));
        }
        Ok(vec![self.axis_argument(shape)?])
    }

    fn axis_argument(&mut self, argument: &GenericArgument) -> Outcome<Id<Axis>> {
        match argument {
            GenericArgument::Type(ty) => self.axis(ty),
            GenericArgument::Const(extent) => self.fixed_axis(extent),
            _ => self.fail(argument, AXES),
        }
    }

    fn axis(&mut self, ty: &Type) -> Outcome<Id<Axis>> {
        match bare_type(ty) {
            Type::Path(path) if let Some(name) = path.path.get_ident() => {
                Ok(self.named_axis(&syntax::name(name)))
            }
            _ => match constructor(ty) {
                Some((name, extent)) if name == "Fixed" && extent.len() == 1 => {
                    self.fixed_argument(extent[0])
                }
                _ => self.fail(ty, AXES),
            },
        }
    }

    /// The axis of `Fixed<2>` or `Fixed<K>`. A constant that is named here can also be given to `grid`.
    fn fixed_argument(&mut self, argument: &GenericArgument) -> Outcome<Id<Axis>> {
        let extent: Expr = self.parsed(syn::parse2(argument.to_token_stream()))?;
        let axis = self.fixed_axis(&extent)?;
        if let Some(name) = syntax::as_ident(&extent) {
            let value = self.expr(&extent)?;
            self.declare_item(syntax::name(name), Binding::Value(value));
        }
        Ok(axis)
    }

    fn named_axis(&mut self, name: &str) -> Id<Axis> {
        let kernel = &mut self.graph.kernel;
        kernel.axes.ids().find(|&axis| kernel.axes[axis].name == name).unwrap_or_else(|| kernel.axis(name))
    }
}

const AXES: &str = "an axis is a name, such as `N`, or an extent known at build time, such as `Fixed<2>`";
