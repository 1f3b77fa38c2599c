//! Small questions about Rust syntax, and the limits on how it may nest.

use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::{Expr, GenericArgument, Pat, Path, PathArguments, Type};

/// The deepest nesting of brackets.
pub const MAX_BRACKETS: usize = 64;

/// The most tokens on the way to any token, counting from the last `;` or `,` at each level of brackets.
/// It bounds the depth of the syntax tree, and so the parser's use of the stack.
pub const MAX_RUN: usize = 512;

/// The functions of the language, and those that people try in place of its methods.
pub const RESERVED_CALLS: [&str; 11] =
    ["reduce", "grid", "scan", "min", "max", "abs", "sqrt", "exp", "ln", "log", "sum"];

/// An identifier as the user thinks of it, without `r#`.
pub fn name(ident: &Ident) -> String {
    ident.unraw().to_string()
}

/// Such a name is taken for an axis or a type parameter, whose errors say more than a failed import's.
pub fn is_one_letter(name: &str) -> bool {
    name.chars().count() == 1
}

pub fn member_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(ident) => name(ident),
        syn::Member::Unnamed(position) => position.index.to_string(),
    }
}

pub fn segment_names(path: &Path) -> Vec<String> {
    path.segments.iter().map(|segment| name(&segment.ident)).collect()
}

/// A path without its type arguments.
pub fn path_name(path: &Path) -> String {
    format!("{}{}", if path.leading_colon.is_some() { "::" } else { "" }, segment_names(path).join("::"))
}

pub fn last_name(path: &Path) -> String {
    path.segments.last().map(|segment| name(&segment.ident)).unwrap_or_default()
}

/// The arguments of a path's last segment.
pub fn arguments(path: &Path) -> Vec<&GenericArgument> {
    match path.segments.last().map(|segment| &segment.arguments) {
        Some(PathArguments::AngleBracketed(arguments)) => arguments.args.iter().collect(),
        _ => Vec::new(),
    }
}

/// Without parentheses, or the invisible ones that `macro_rules!` adds.
pub fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        _ => expr,
    }
}

pub fn bare_type(ty: &Type) -> &Type {
    match ty {
        Type::Paren(inner) => bare_type(&inner.elem),
        Type::Group(inner) => bare_type(&inner.elem),
        _ => ty,
    }
}

pub fn as_path(expr: &Expr) -> Option<&Path> {
    match bare(expr) {
        Expr::Path(path) if path.qself.is_none() => Some(&path.path),
        _ => None,
    }
}

pub fn as_ident(expr: &Expr) -> Option<&Ident> {
    as_path(expr)?.get_ident()
}

/// The members of a tuple, or the expression alone.
pub fn members(expr: &Expr) -> Vec<&Expr> {
    match bare(expr) {
        Expr::Tuple(tuple) => tuple.elems.iter().collect(),
        other => vec![other],
    }
}

/// The patterns directly inside `pattern`.
pub fn subpatterns(pattern: &Pat) -> Vec<&Pat> {
    match pattern {
        Pat::Paren(inner) => vec![&inner.pat],
        Pat::Type(inner) => vec![&inner.pat],
        Pat::Reference(inner) => vec![&inner.pat],
        Pat::Tuple(tuple) => tuple.elems.iter().collect(),
        Pat::TupleStruct(tuple) => tuple.elems.iter().collect(),
        Pat::Slice(slice) => slice.elems.iter().collect(),
        Pat::Struct(fields) => fields.fields.iter().map(|field| &*field.pat).collect(),
        _ => Vec::new(),
    }
}

/// Refuses tokens that nest too deeply to parse.
pub fn check_nesting(tokens: TokenStream) -> syn::Result<()> {
    fn descend(tokens: TokenStream, brackets: usize, outer: usize) -> syn::Result<()> {
        let (mut run, mut angles, mut after_block, mut after_pound) = (outer, 0_usize, false, false);
        for token in tokens {
            // Attributes form a list, which does not nest, and each line of documentation is one.
            let is_pound = matches!(&token, TokenTree::Punct(punct) if punct.as_char() == '#');
            let is_attribute = after_pound && matches!(&token, TokenTree::Group(_));
            run += usize::from(!is_pound && !is_attribute);
            after_pound = is_pound;
            match &token {
                TokenTree::Punct(punct) => match punct.as_char() {
                    ';' => (run, angles) = (outer, 0),
                    // Commas also separate the arguments of nested types, so each `<` keeps its weight.
                    ',' => run = outer + angles,
                    '<' => angles += 1,
                    '>' => angles = angles.saturating_sub(1),
                    _ => {}
                },
                TokenTree::Ident(word) if after_block && word != "else" && word != "as" => {
                    run = outer + angles
                }
                _ => {}
            }
            after_block = matches!(&token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
            if brackets > MAX_BRACKETS || run > MAX_RUN {
                let message = format!(
                    "an expression is limited to {MAX_RUN} tokens and {MAX_BRACKETS} levels of brackets; split it with `let`"
                );
                return Err(syn::Error::new(token.span(), message));
            }
            if let TokenTree::Group(group) = token {
                descend(group.stream(), brackets + 1, run)?;
            }
        }
        Ok(())
    }
    descend(tokens, 0, 0)
}

/// Puts real parentheses round each `$e:expr` that needs them. Rustc drops the invisible ones from what a procedural
/// macro emits, after which `2 * $e` would take only the first term of `$e`.
pub fn keep_precedence(tokens: TokenStream) -> TokenStream {
    fn descend(tokens: TokenStream) -> TokenStream {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let convert = |(position, token): (usize, &TokenTree)| {
            let TokenTree::Group(group) = token else { return token.clone() };
            let is_operand = match tokens.get(position + 1) {
                Some(TokenTree::Punct(next)) => !";,:#".contains(next.as_char()),
                next => matches!(next, Some(TokenTree::Ident(word)) if word == "as"),
            };
            // Only beside an operator: elsewhere it may be a statement, or part of a layout.
            let may_split =
                group.delimiter() == Delimiter::None && (is_operand || follows_operator(&tokens[..position]));
            let splits =
                may_split && syn::parse2(group.stream()).is_ok_and(|expr| is_compound(&expr, is_operand));
            let mut new = Group::new(
                if splits { Delimiter::Parenthesis } else { group.delimiter() },
                descend(group.stream()),
            );
            new.set_span(group.span());
            new.into()
        };
        tokens.iter().enumerate().map(convert).collect()
    }
    fn has_invisible(tokens: TokenStream) -> bool {
        tokens.into_iter().any(|token| {
            matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::None || has_invisible(group.stream()))
        })
    }
    // New groups lose the spans of their single brackets, so most items are left as they are.
    if check_nesting(tokens.clone()).is_ok() && has_invisible(tokens.clone()) {
        descend(tokens)
    } else {
        tokens
    }
}

fn follows_operator(before: &[TokenTree]) -> bool {
    use proc_macro2::Spacing::Joint;
    match before {
        // `==` and the like, against the `=` of `let` or of an option.
        [.., TokenTree::Punct(first), TokenTree::Punct(_)] if first.spacing() == Joint => true,
        [.., TokenTree::Punct(last)] => !";,:=".contains(last.as_char()),
        _ => false,
    }
}

/// Whether an operator beside `expr` could take a part of it, or end the statement that it starts.
fn is_compound(expr: &Expr, is_left_operand: bool) -> bool {
    match expr {
        Expr::Group(inner) => is_compound(&inner.expr, is_left_operand),
        Expr::Binary(_) | Expr::Unary(_) | Expr::Cast(_) | Expr::Range(_) => true,
        Expr::If(_) | Expr::Block(_) => is_left_operand,
        Expr::Lit(literal) => quote::ToTokens::to_token_stream(literal).to_string().starts_with('-'),
        _ => false,
    }
}

/// Whether an attribute of this name only speaks to tools, and so may be ignored.
pub fn is_inert(attribute: &str) -> bool {
    matches!(attribute, "allow" | "expect" | "warn" | "deny" | "forbid" | "doc" | "rustfmt")
}

/// The attributes in a body that would otherwise be ignored.
pub fn stray_attributes(tokens: TokenStream) -> Vec<syn::Error> {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let mut errors = Vec::new();
    for (position, token) in tokens.iter().enumerate() {
        let TokenTree::Group(group) = token else { continue };
        let signs = tokens[..position].iter().rev().map_while(|token| match token {
            TokenTree::Punct(punct) => Some(punct.as_char()),
            _ => None,
        });
        if !matches!(signs.take(2).collect::<Vec<_>>()[..], ['#', ..] | ['!', '#']) {
            errors.extend(stray_attributes(group.stream()));
            continue;
        }
        let attribute = group.stream().into_iter().next().map(|first| first.to_string()).unwrap_or_default();
        let next_word = tokens[position..].iter().find(|token| matches!(token, TokenTree::Ident(_)));
        if !is_inert(&attribute)
            && (!matches!(&*attribute, "stage" | "restage")
                || next_word.is_none_or(|word| word.to_string() != "let"))
        {
            let message =
                "the attributes of a kernel's body are `#[stage(..)]` and `#[restage(..)]`, on a `let`";
            errors.push(syn::Error::new(group.span(), message));
        }
    }
    errors
}

/// What `ty` is an array of, or an array of arrays of; or else `ty`.
pub fn innermost_type(ty: &syn::Type) -> &syn::Type {
    match bare_type(ty) {
        syn::Type::Array(array) => innermost_type(&array.elem),
        other => other,
    }
}
