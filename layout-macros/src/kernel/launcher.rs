//! The module that a kernel becomes.

use cosize_codegen::tile::{Kernel, Role, Type};
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{format_ident, quote};
use syn::{ItemFn, Lifetime, Visibility};

use super::eval::{as_pair, is_primitive};
use super::infer::Ty;
use super::named::Named;
use super::signature::Input;
use super::syntax;
use super::tree::{Shape, Tree};
use crate::import::crate_path;

struct Launcher<'a> {
    kernel: &'a Kernel,
    inputs: &'a [Input],
    generics: Vec<&'a Ident>,
    cosize: TokenStream,
}

/// How one argument is declared where it may be written, declared where it is only looked at, and passed on.
struct Argument {
    written: TokenStream,
    inspected: TokenStream,
    passed: TokenStream,
}

/// `kernel` needs only its generics and parameters to be right: after an error, this is a stub with no `bytes`.
pub fn module(
    function: &ItemFn,
    kernel: &Kernel,
    inputs: &[Input],
    bytes: &[u8],
    named: &[Named],
) -> TokenStream {
    let generics = function.sig.generics.type_params().map(|param| &param.ident).collect();
    let launcher = Launcher { kernel, inputs, generics, cosize: crate_path() };
    let definition = launcher.definition(bytes);
    let functions = launcher.functions(None, quote!(__KERNEL), quote!(self::));
    let schedules = (!named.is_empty()).then(|| launcher.schedules(named));

    let ItemFn { attrs, vis, sig, .. } = function;
    let attrs = attrs
        .iter()
        .filter(|attribute| !["inline", "budget"].iter().any(|own| attribute.path().is_ident(own)));
    let name = &sig.ident;
    let (marker, structs) = launcher.struct_types(function);
    quote! {
        #structs

        #(#attrs)*
        #[allow(dead_code, unreachable_pub, private_interfaces, clippy::too_many_arguments)]
        #vis mod #name {
            // The ops launch it with types that they know only at run time.
            pub(crate) #definition
            #marker
            #functions
            #schedules
        }
    }
}

impl Launcher<'_> {
    fn definition(&self, bytes: &[u8]) -> TokenStream {
        let (cosize, bytes) = (&self.cosize, Literal::byte_string(bytes));
        quote!(static __KERNEL: #cosize::__private::Definition = #cosize::__private::Definition::new(#bytes);)
    }

    fn declared_generics(&self) -> Vec<TokenStream> {
        let (cosize, mut generics) = (&self.cosize, self.kernel.generics.iter());
        let declared = self.generics.iter().map(|name| {
            let bound =
                generics.next().map_or("Element".into(), |(_, generic)| format!("{:?}", generic.bound));
            let bound = format_ident!("{bound}");
            quote!(#name: #cosize::#bound)
        });
        declared.collect()
    }

    /// The module cannot name a struct that is declared inside a function. So it has a marker, for which the code
    /// around it says what each parameter's struct is.
    fn struct_types(&self, function: &ItemFn) -> (TokenStream, TokenStream) {
        let (Self { cosize, generics, .. }, module) = (self, &function.sig.ident);
        let declared = self.declared_generics();
        let named = self.inputs.iter().enumerate().filter_map(|(position, input)| {
            let (_, written) = input.compound.as_ref().filter(|(ty, _)| ty.has_struct())?;
            let written = syntax::innermost_type(written);
            Some(quote! {
                impl<#(#declared),*> #cosize::__private::Parameter<#position> for #module::__Structs<#(#generics),*> {
                    type Struct = #written;
                }
            })
        });
        let named: TokenStream = named.collect();
        // As visible as the module, and no more, since the structs need not be.
        let visibility = match &function.vis {
            Visibility::Inherited => quote!(pub(super)),
            Visibility::Restricted(own) if own.path.segments[0].ident != "crate" => {
                let above = own.path.segments.iter().filter(|segment| segment.ident != "self");
                quote!(pub(in super #(::#above)*))
            }
            other => quote!(#other),
        };
        let marker = quote!(#[doc(hidden)] #visibility struct __Structs<#(#generics),*>(#(#generics),*););
        (if named.is_empty() { TokenStream::new() } else { marker }, named)
    }

    /// The enum of the kernel's schedules, which has the module's functions as methods.
    fn schedules(&self, named: &[Named]) -> TokenStream {
        let cosize = &self.cosize;
        let names: Vec<_> = named.iter().map(|schedule| &schedule.name).collect();
        let docs = named.iter().map(|schedule| &schedule.doc);
        let definitions = named.iter().map(|schedule| self.definition(&schedule.bytes));
        let methods = self.functions(Some(quote!(self,)), quote!(self.__kernel()), quote!(self.));
        let count = 1 + named.len();
        quote! {
            /// The schedules that this kernel can be launched under.
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
            pub enum Schedule {
                /// That of `#[kernel]` itself, which [`launch`] uses.
                #[default]
                Default,
                #(#[doc = #docs] #names,)*
            }

            impl Schedule {
                /// The default, and then the others as they were written.
                pub const ALL: [Self; #count] = [Self::Default, #(Self::#names),*];

                #methods

                fn __kernel(self) -> &'static #cosize::__private::Definition {
                    match self {
                        Self::Default => &__KERNEL,
                        #(Self::#names => { #definitions &__KERNEL })*
                    }
                }
            }
        }
    }

    /// `launch`, `record` and `explain` of `definition`. One calls another with `prefix` before its name.
    fn functions(
        &self,
        receiver: Option<TokenStream>,
        definition: TokenStream,
        prefix: TokenStream,
    ) -> TokenStream {
        let Self { inputs, generics, cosize, .. } = self;
        let mut lifetimes = Vec::new();
        let arguments: Vec<_> =
            (0..inputs.len()).map(|position| self.argument(position, &mut lifetimes)).collect();
        let written: Vec<_> = arguments.iter().map(|argument| &argument.written).collect();
        let inspected = arguments.iter().map(|argument| &argument.inspected);
        let passed = arguments.iter().map(|argument| &argument.passed);
        let names: Vec<_> = inputs.iter().map(|input| &input.name).collect();

        let bounded = self.declared_generics();
        let declared = quote!(<#(#lifetimes,)* #(#bounded),*>);
        // Hygiene keeps these apart from the user's arguments of the same names.
        let [gpu, encoder] = ["gpu", "encoder"].map(|name| Ident::new(name, Span::mixed_site()));
        let call = quote!((#gpu, &[#(<#generics as #cosize::Element>::DTYPE),*], &[#(#passed),*]));
        quote! {
            /// Checks the arguments and queues the kernel. Reading an output waits for it.
            pub fn launch #declared(#receiver #gpu: &#cosize::Gpu, #(#names: #written),*) -> #cosize::Result<()> {
                #definition.launch #call
            }

            /// Like `launch`, but into an encoder of the caller's. It runs when that is submitted.
            pub fn record #declared(
                #receiver
                #gpu: &#cosize::Gpu,
                #encoder: &mut #cosize::wgpu::CommandEncoder,
                #(#names: #written),*
            ) -> #cosize::Result<#cosize::Recorded> {
                #gpu.record(#encoder, |#gpu| #prefix launch::<#(#generics),*>(#gpu, #(#names),*))
            }

            /// What `launch` would do with these arguments: layouts, addresses, checks and WGSL.
            pub fn explain #declared(
                #receiver
                #gpu: &#cosize::Gpu,
                #(#names: #inspected),*
            ) -> #cosize::Result<::std::string::String> {
                #definition.explain #call
            }
        }
    }

    fn rust_type(&self, ty: Type) -> TokenStream {
        let cosize = &self.cosize;
        match ty {
            Type::Concrete(dtype) => {
                let name = format_ident!("{}", dtype.name());
                if is_primitive(dtype) { quote!(#name) } else { quote!(#cosize::#name) }
            }
            Type::Generic(generic) => {
                let name = self.generics[generic.index()];
                quote!(#name)
            }
            Type::WideTotal(_) => unreachable!("only a total has this type"),
            Type::Accumulator(generic) => {
                let name = self.generics[generic.index()];
                quote!(<#name as #cosize::Element>::Acc)
            }
        }
    }

    /// The array or struct of the parameter at `position`.
    fn compound_type(&self, ty: &Tree<Ty>, written: &syn::Type, position: usize) -> TokenStream {
        let Self { cosize, generics, .. } = self;
        match ty {
            Tree::Leaf(Ty::Known(scalar)) => self.rust_type(*scalar),
            Tree::Group(_, parts)
                if let (Tree::Leaf(_), Some((name, _))) =
                    (&parts[0], as_pair(syntax::innermost_type(written))) =>
            {
                let name = format_ident!("{name}");
                quote!(#cosize::#name)
            }
            Tree::Group(Shape::Array, parts) => {
                let (part, length) = (self.compound_type(&parts[0], written, position), parts.len());
                quote!([#part; #length])
            }
            _ => quote!(<__Structs<#(#generics),*> as #cosize::__private::Parameter<#position>>::Struct),
        }
    }

    fn argument(&self, position: usize, lifetimes: &mut Vec<Lifetime>) -> Argument {
        let (cosize, Input { name, params, compound }) = (&self.cosize, &self.inputs[position]);
        let arg = quote!(#cosize::__private::Arg);
        let read_only = |ty: TokenStream, passed| Argument { written: ty.clone(), inspected: ty, passed };
        let Some(param) = params.as_ref().map(|params| &self.kernel.params[params[0]]) else {
            return read_only(quote!(impl Sized), quote!({ let _ = #name; #arg::extent(0) }));
        };
        let scalar = self.rust_type(param.ty);
        let (element, paths, view) = match compound {
            Some((ty, written)) => (
                self.compound_type(ty, written, position),
                ty.paths(),
                quote!(&#cosize::__private::scalars::<_, #scalar>(#name)?),
            ),
            None => (scalar, vec![String::new()], quote!(#name)),
        };
        let paths =
            paths.iter().map(|path| path.parse::<TokenStream>().expect("fields and subscripts are tokens"));
        let tensor = quote!(#cosize::Tensor<#element>);
        match param.role {
            Role::Scalar => read_only(element, quote!(#(#arg::scalar(#name #paths)),*)),
            Role::Extent(_) => read_only(quote!(usize), quote!(#arg::extent(#name))),
            Role::In => read_only(quote!(&#tensor), quote!(#arg::tensor(#view))),
            Role::Out | Role::InOut => Argument {
                written: quote!(&mut #tensor),
                inspected: quote!(&#tensor),
                passed: quote!(#arg::tensor(#view)),
            },
            Role::Index { distinct: true, .. } => {
                read_only(quote!(&#cosize::Distinct), quote!(#arg::distinct(#name)))
            }
            Role::Index { .. } => {
                let lifetime = Lifetime::new(&format!("'i{}", lifetimes.len()), Span::call_site());
                lifetimes.push(lifetime.clone());
                read_only(
                    quote!(impl Into<#cosize::Indices<#lifetime>>),
                    quote!(#arg::indices(&#name.into())),
                )
            }
            Role::Segments { .. } => read_only(quote!(&#cosize::Segments), quote!(#arg::segments(#name))),
        }
    }
}
