//! The arguments of `#[kernel]`, `#[schedule]`, `#[monoid]`, `#[stage]` and `#[restage]`.

use proc_macro2::{Ident, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, Expr, Result, Token, parenthesized};

use crate::layout::LayoutExpr;

#[derive(Default)]
pub struct KernelOptions {
    pub schedule: Option<ScheduleOptions>,
    pub portable: bool,
}

pub struct ScheduleOptions {
    pub tile: Vec<(Ident, LayoutExpr)>,
    pub threads: LayoutExpr,
}

/// `#[schedule(Name, ..)]`, where the name is followed by what `#[kernel]` takes.
pub struct NamedOptions {
    pub name: Ident,
    /// A mistake in these leaves the name usable.
    pub options: Result<KernelOptions>,
}

pub struct MonoidOptions {
    pub commutative: bool,
    pub identity: Expr,
}

pub struct StageOptions {
    pub schedule: ScheduleOptions,
    /// Without one, it is `auto`.
    pub via: Option<LayoutExpr>,
}

pub struct RestageOptions {
    pub to: LayoutExpr,
    /// Without one, it is `auto`.
    pub via: Option<LayoutExpr>,
}

/// Reads `name .., name ..`. `option` takes what follows a name, and says whether it knows that name.
fn each_option(
    input: ParseStream,
    usage: &str,
    mut option: impl FnMut(&Ident) -> Result<bool>,
) -> Result<()> {
    let mut seen = Vec::new();
    while !input.is_empty() {
        let name =
            Ident::parse_any(input).map_err(|error| Error::new(error.span(), format!("write {usage}")))?;
        if seen.contains(&name) {
            return Err(Error::new(name.span(), format!("`{name}` is given twice")));
        }
        if !option(&name)? {
            return Err(Error::new(name.span(), format!("there is no option `{name}`; write {usage}")));
        }
        seen.push(name);
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(())
}

fn value<T: Parse>(input: ParseStream) -> Result<T> {
    input.parse::<Token![=]>()?;
    input.parse()
}

/// What follows `tile`.
fn extents(input: ParseStream) -> Result<Vec<(Ident, LayoutExpr)>> {
    let content;
    parenthesized!(content in input);
    let mut extents = Vec::new();
    each_option(&content, "`tile(r = 8, c = 128)`, with the names of loop variables", |dim| {
        extents.push((dim.clone(), value(&content)?));
        Ok(true)
    })?;
    Ok(extents)
}

/// What follows `via`: `None` for `auto`.
fn shared_layout(input: ParseStream) -> Result<Option<LayoutExpr>> {
    syn::custom_keyword!(auto);
    if input.peek2(auto) { value::<auto>(input).map(|_| None) } else { value(input).map(Some) }
}

impl Parse for KernelOptions {
    fn parse(input: ParseStream) -> Result<Self> {
        Self::read(
            input,
            "`#[kernel(tile(r = 8, c = 128), threads = LAYOUT)]`, `#[kernel(portable)]` or both",
        )
    }
}

impl KernelOptions {
    fn read(input: ParseStream, usage: &str) -> Result<Self> {
        let (mut tile, mut threads, mut portable) = (None, None, false);
        each_option(input, usage, |name| {
            match &*name.to_string() {
                "portable" => portable = true,
                "threads" => threads = Some((name.span(), value(input)?)),
                "tile" => tile = Some((name.span(), extents(input)?)),
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        let schedule = match (tile, threads) {
            (Some((_, tile)), Some((_, threads))) => Some(ScheduleOptions { tile, threads }),
            (None, None) => None,
            (Some((span, _)), None) | (None, Some((span, _))) => {
                return Err(Error::new(
                    span,
                    "a schedule has both `tile(..)` and `threads = ..`; without either, one is chosen",
                ));
            }
        };
        Ok(Self { schedule, portable })
    }
}

impl NamedOptions {
    pub fn new(attribute: &Attribute) -> Result<Self> {
        const USAGE: &str = "`#[schedule(Name, tile(r = 8, c = 128), threads = LAYOUT)]`";
        let name = attribute.parse_args_with(|input: ParseStream| {
            let name: Ident = input.parse()?;
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
            input.parse::<TokenStream>().map(|_| name)
        });
        let name = name.ok().filter(|name| name != "portable").ok_or_else(|| {
            Error::new_spanned(attribute, format!("a schedule starts with its name; write {USAGE}"))
        })?;
        let options = attribute.parse_args_with(|input: ParseStream| {
            input.parse::<Ident>()?;
            input.parse::<Option<Token![,]>>()?;
            KernelOptions::read(input, USAGE)
        });
        Ok(Self { name, options })
    }
}

impl Parse for MonoidOptions {
    fn parse(input: ParseStream) -> Result<Self> {
        const USAGE: &str = "`#[monoid(identity = ..)]` or `#[monoid(commutative, identity = ..)]`";
        let (mut commutative, mut identity) = (false, None);
        each_option(input, USAGE, |name| {
            match &*name.to_string() {
                "commutative" => commutative = true,
                "identity" => identity = Some(value(input)?),
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        let identity = identity
            .ok_or_else(|| Error::new(input.span(), format!("a monoid has an identity; write {USAGE}")))?;
        Ok(Self { commutative, identity })
    }
}

impl Parse for StageOptions {
    fn parse(input: ParseStream) -> Result<Self> {
        const USAGE: &str =
            "`#[stage(tile(m = 64, k = 16), threads = LAYOUT)]`, and `via = LAYOUT` if you choose one";
        let (mut tile, mut threads, mut via) = (None, None, None);
        each_option(input, USAGE, |name| {
            match &*name.to_string() {
                "tile" => tile = Some(extents(input)?),
                "threads" => threads = Some(value(input)?),
                "via" => via = shared_layout(input)?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        let (tile, threads) = tile.zip(threads).ok_or_else(|| {
            Error::new(input.span(), format!("a stage has a tile and a layout for it; write {USAGE}"))
        })?;
        Ok(Self { schedule: ScheduleOptions { tile, threads }, via })
    }
}

impl Parse for RestageOptions {
    fn parse(input: ParseStream) -> Result<Self> {
        const USAGE: &str = "`#[restage(to = LAYOUT, via = LAYOUT)]`, or `via = auto`";
        let (mut to, mut via) = (None, None);
        each_option(input, USAGE, |name| {
            match &*name.to_string() {
                "to" => to = Some(value(input)?),
                "via" => via = shared_layout(input)?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        let to = to.ok_or_else(|| {
            Error::new(input.span(), format!("a restage has a layout to go to; write {USAGE}"))
        })?;
        Ok(Self { to, via })
    }
}
