//! From values to the Rust that makes them.

use cosize_layout::expr::{Kind, Staged, Value};
use cosize_layout::{Layout, Leaf, Nested, OffsetLayout, OneToOne, Stage, Swizzle, SwizzledLayout, Tiler};
use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

use super::LayoutExpr;
use crate::import::crate_path;

pub(super) struct Emitter {
    /// The path of the algebra crate.
    algebra: TokenStream,
}

impl Emitter {
    pub(super) fn new() -> Self {
        let cosize = crate_path();
        Self { algebra: quote!(#cosize::layout) }
    }

    /// A constant if everything is known, and otherwise an expression that gives a `Result`.
    pub(super) fn expression(&self, staged: &Staged, source: &LayoutExpr) -> TokenStream {
        if let Staged::Known(value) = staged {
            let (_, initializer) = self.constant(value);
            return quote!(const { #initializer });
        }
        self.literal(staged, source).unwrap_or_else(|| {
            let (algebra, rust_type, value) =
                (&self.algebra, self.rust_type(staged.kind()), self.value(staged, source));
            quote!(#algebra::expr::runtime::finish::<#rust_type>(#value))
        })
    }

    /// The type and the constant expression of a value.
    pub(super) fn constant(&self, value: &Value) -> (TokenStream, TokenStream) {
        let algebra = &self.algebra;
        let initializer = match value {
            Value::Tuple(Nested::One(number)) => number.to_token_stream(),
            Value::Tuple(tuple) => self.nested(tuple, &i64::to_token_stream),
            Value::Slice(slice) => {
                let part = |part: &Option<i64>| match part {
                    Some(index) => quote!(::core::option::Option::Some(#index)),
                    None => quote!(::core::option::Option::None),
                };
                return (quote!(#algebra::Slice), self.nested(slice, &part));
            }
            Value::Layout(layout) => self.layout(layout),
            Value::Offset(slice) => self.offset_layout(slice),
            Value::Swizzle(swizzle) => self.swizzle(*swizzle),
            Value::Swizzled(SwizzledLayout { swizzle, offset, layout }) => {
                let (swizzle, layout) = (self.swizzle(*swizzle), self.layout(layout));
                quote!(#algebra::SwizzledLayout { swizzle: #swizzle, offset: #offset, layout: #layout })
            }
            Value::Coords(coords) => {
                let axes = coords.axes().iter().map(|axis| self.offset_layout(axis));
                let nesting = self.nested(&coords.origin().map(|_| 0), &i64::to_token_stream);
                quote!(#algebra::CoordLayout::from_static(const { &[#(#axes),*] }, #nesting))
            }
            Value::Composed(composed) => {
                let stages = composed.stages().iter().map(|stage| self.stage(stage));
                let inner = self.offset_layout(composed.inner());
                quote!(#algebra::ComposedLayout::from_static(const { &[#(#stages),*] }, #inner))
            }
            Value::Tiler(tiler) => self.tiler(tiler),
            Value::Bool(answer) => answer.to_token_stream(),
            Value::OneToOne(OneToOne::Proved) => quote!(#algebra::OneToOne::Proved),
            Value::OneToOne(OneToOne::Unknown) => quote!(#algebra::OneToOne::Unknown),
            Value::OneToOne(OneToOne::Collision { first, second, offset }) => {
                let [first, second] = [first, second].map(|coord| self.nested(coord, &i64::to_token_stream));
                quote!(#algebra::OneToOne::Collision { first: #first, second: #second, offset: #offset })
            }
            other => {
                let message = format!("{other} is only part of a layout: write it as `shape:stride`");
                quote!(::core::compile_error!(#message))
            }
        };
        (self.rust_type(value.kind()), initializer)
    }

    fn rust_type(&self, kind: Kind) -> TokenStream {
        let algebra = &self.algebra;
        match kind {
            Kind::Int => quote!(::core::primitive::i64),
            Kind::Bool => quote!(::core::primitive::bool),
            Kind::Tuple | Kind::Steps => quote!(#algebra::IntTuple),
            Kind::Layout => quote!(#algebra::Layout),
            Kind::Offset => quote!(#algebra::OffsetLayout),
            Kind::Swizzle => quote!(#algebra::Swizzle),
            Kind::Swizzled => quote!(#algebra::SwizzledLayout),
            Kind::Composed => quote!(#algebra::ComposedLayout),
            Kind::Coords => quote!(#algebra::CoordLayout),
            Kind::Tiler => quote!(#algebra::Tiler),
            Kind::OneToOne => quote!(#algebra::OneToOne),
        }
    }

    fn layout(&self, layout: &Layout) -> TokenStream {
        let (algebra, nesting) = (&self.algebra, Literal::byte_string(layout.nesting()));
        let leaves = layout
            .leaves()
            .iter()
            .map(|Leaf { extent, stride }| quote!(#algebra::Leaf { extent: #extent, stride: #stride }));
        quote!(#algebra::Layout::from_static(#nesting, &[#(#leaves),*]))
    }

    fn offset_layout(&self, OffsetLayout { offset, layout }: &OffsetLayout) -> TokenStream {
        let (algebra, layout) = (&self.algebra, self.layout(layout));
        quote!(#algebra::OffsetLayout { offset: #offset, layout: #layout })
    }

    fn swizzle(&self, swizzle: Swizzle) -> TokenStream {
        let (algebra, bits, base, shift) = (&self.algebra, swizzle.bits(), swizzle.base(), swizzle.shift());
        quote!(#algebra::Swizzle::from_static(#bits, #base, #shift))
    }

    fn stage(&self, stage: &Stage) -> TokenStream {
        let (variant, content) = match stage {
            Stage::Swizzle(swizzle) => (quote!(Swizzle), self.swizzle(*swizzle)),
            Stage::Offset(offset) => (quote!(Offset), offset.to_token_stream()),
            Stage::Layout(layout) => (quote!(Layout), self.layout(layout)),
        };
        let algebra = &self.algebra;
        quote!(#algebra::Stage::#variant(#content))
    }

    fn tiler(&self, tiler: &Tiler) -> TokenStream {
        let algebra = &self.algebra;
        match tiler {
            Tiler::Keep => quote!(#algebra::Tiler::Keep),
            Tiler::Layout(layout) => {
                let layout = self.layout(layout);
                quote!(#algebra::Tiler::Layout(#layout))
            }
            Tiler::ByMode(modes) => {
                let modes = self.borrowed(modes.iter().map(|mode| self.tiler(mode)));
                quote!(#algebra::Tiler::ByMode(#modes))
            }
        }
    }

    fn nested<T: Clone>(&self, tree: &Nested<T>, one: &impl Fn(&T) -> TokenStream) -> TokenStream {
        let (variant, content) = match tree {
            Nested::One(value) => (quote!(One), one(value)),
            Nested::Tuple(modes) => {
                (quote!(Tuple), self.borrowed(modes.iter().map(|mode| self.nested(mode, one))))
            }
        };
        let algebra = &self.algebra;
        quote!(#algebra::Nested::#variant(#content))
    }

    fn borrowed(&self, items: impl Iterator<Item = TokenStream>) -> TokenStream {
        let algebra = &self.algebra;
        quote!(#algebra::expr::runtime::Cow::Borrowed(const { &[#(#items),*] }))
    }

    /// `shape:stride` with run-time numbers, as a `Result<Layout>`.
    fn literal(&self, staged: &Staged, source: &LayoutExpr) -> Option<TokenStream> {
        let (form, leaves) = staged.as_literal()?;
        let (algebra, nesting) = (&self.algebra, Literal::byte_string(form.nesting()));
        let extents = leaves.iter().map(|[extent, _]| self.number(extent, source));
        let strides = leaves.iter().map(|[_, stride]| self.number(stride, source));
        Some(quote!(#algebra::expr::runtime::literal(#nesting, [#(#extents),*], [#(#strides),*])))
    }

    /// A `Result` of an integer, or of any constant.
    fn number(&self, staged: &Staged, source: &LayoutExpr) -> TokenStream {
        let algebra = &self.algebra;
        match staged {
            Staged::Known(_) => {
                let constant = self.expression(staged, source);
                quote!(::core::result::Result::Ok(#constant))
            }
            Staged::Input(input, _) => {
                let value = borrowed_input(source, *input);
                quote!(#algebra::expr::runtime::Integer::to_i64(#value))
            }
            Staged::Call(..) => self.expression(staged, source),
        }
    }

    /// A `Result<Value>`.
    fn value(&self, staged: &Staged, source: &LayoutExpr) -> TokenStream {
        let algebra = &self.algebra;
        let typed = match staged {
            Staged::Known(Value::Steps(steps)) => {
                let printed = Value::Steps(steps.clone()).to_string();
                return quote!(#printed.parse::<#algebra::expr::Value>());
            }
            Staged::Known(_) | Staged::Input(_, true) => self.number(staged, source),
            Staged::Input(input, false) => {
                let value = borrowed_input(source, *input);
                return quote!(#algebra::expr::runtime::Operand::to_value(#value));
            }
            Staged::Call(..) if let Some(literal) = self.literal(staged, source) => literal,
            Staged::Call(function, operands) => {
                let (name, operands) =
                    (function.name(), operands.iter().map(|operand| self.value(operand, source)));
                return quote!(#algebra::expr::runtime::call(#name, [#(#operands),*]));
            }
        };
        quote!(#algebra::expr::runtime::value(#typed))
    }
}

/// A reference to a run-time value, placed so that a type error points at the user's tokens.
fn borrowed_input(source: &LayoutExpr, input: usize) -> TokenStream {
    let value = source.run_time_value(input);
    quote_spanned!(proc_macro2::Span::call_site().located_at(value.span())=> &(#value))
}
