//! The module that a kernel becomes.

use cosize_codegen::dtype::Dtype;
use cosize_codegen::tile::{Kernel, Role, Type};
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{format_ident, quote};
use syn::{ItemFn, Lifetime};

use super::named::Named;
use super::signature::Input;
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
    quote! {
        #(#attrs)*
        #[allow(dead_code, unreachable_pub, clippy::too_many_arguments)]
        #vis mod #name {
            // The ops launch it with types that they know only at run time.
            pub(crate) #definition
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
        let Self { kernel, inputs, generics, cosize } = self;
        let mut lifetimes = Vec::new();
        let arguments: Vec<_> = inputs.iter().map(|input| self.argument(input, &mut lifetimes)).collect();
        let written: Vec<_> = arguments.iter().map(|argument| &argument.written).collect();
        let inspected = arguments.iter().map(|argument| &argument.inspected);
        let passed = arguments.iter().map(|argument| &argument.passed);
        let names: Vec<_> = inputs.iter().map(|input| &input.name).collect();

        let mut bounds =
            kernel.generics.iter().map(|(_, generic)| format_ident!("{}", format!("{:?}", generic.bound)));
        let bounds: Vec<_> =
            generics.iter().map(|_| bounds.next().unwrap_or_else(|| format_ident!("Element"))).collect();
        let declared = quote!(<#(#lifetimes,)* #(#generics: #cosize::#bounds),*>);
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
                if matches!(dtype, Dtype::F16 | Dtype::Bf16) { quote!(#cosize::#name) } else { quote!(#name) }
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

    fn argument(&self, Input { name, param }: &Input, lifetimes: &mut Vec<Lifetime>) -> Argument {
        let cosize = &self.cosize;
        let arg = quote!(#cosize::__private::Arg);
        let read_only = |ty: TokenStream, passed| Argument { written: ty.clone(), inspected: ty, passed };
        let Some(param) = param.map(|param| &self.kernel.params[param]) else {
            return read_only(quote!(impl Sized), quote!({ let _ = #name; #arg::extent(0) }));
        };
        let element = self.rust_type(param.ty);
        let tensor = quote!(#cosize::Tensor<#element>);
        match param.role {
            Role::Scalar => read_only(element, quote!(#arg::scalar(#name))),
            Role::Extent(_) => read_only(quote!(usize), quote!(#arg::extent(#name))),
            Role::In => read_only(quote!(&#tensor), quote!(#arg::tensor(#name))),
            Role::Out | Role::InOut => Argument {
                written: quote!(&mut #tensor),
                inspected: quote!(&#tensor),
                passed: quote!(#arg::tensor(#name)),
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
