//! The table of functions. The calculator, the macros at build time and their expansions at run time all use it.

use alloc::format;
use alloc::vec::Vec;
use core::fmt;

use Body::{Cut, Gives, Repeat, Reshape, Varies};

use super::bodies::{
    after, arithmetic_kind, complement, compose, compose_kind, eval, find_swizzle, give, inverse,
    inverse_kind, layout_kind, lift, local_tile, make_layout, offset_kind, order, partition, partition_among,
    recast, recast_kind, step, strided_kind, swizzle, swizzle_kind, tiler, tuple_kind,
};
use super::foreign::FOREIGN;
use super::operands::{Operands, mode_number};
use super::{Kind, Value, pointer, syntax};
use crate::{
    ComposedLayout, CoordLayout, IntTuple, Layout, LayoutError, OffsetLayout, Result, Slice, SwizzledLayout,
};

/// A function of the expression language.
pub struct Function {
    /// The call as the manual writes it. `?` marks an operand that may be left out, and `..` one that may repeat.
    signature: &'static str,
    summary: &'static str,
    body: Body,
}

pub(super) enum Body {
    /// Gives a value of one kind.
    Gives(Kind, fn(&Operands) -> Result<Value>),
    /// Gives a value whose kind depends on the kinds of the operands.
    Varies(fn(&[Kind]) -> Kind, fn(&Operands) -> Result<Value>),
    /// Chooses indices, so it passes through an offset, a swizzle or the axes of a coordinate layout.
    Reshape(fn(&Layout, &Operands) -> Result<Layout>),
    /// The same, and adds an offset.
    Cut(fn(&Layout, &Operands) -> Result<OffsetLayout>),
    /// Reads the strides, so it passes through an offset or a swizzle only.
    Repeat(fn(&Layout, &Operands) -> Result<Layout>),
}

pub(super) const fn function(signature: &'static str, summary: &'static str, body: Body) -> Function {
    Function { signature, summary, body }
}

/// Other libraries' names for the same functions.
const ALIASES: &[(&str, &str)] = &[
    ("Layout", "make_layout"),
    ("Swizzle", "swizzle"),
    ("ArithTuple", "()"),
    ("group_modes", "group"),
    ("concatenate", "concat"),
    ("make_tile", "<>"),
];

#[rustfmt::skip]
static OPERATORS: &[Function] = &[
    function("()(modes?..)", "", Varies(tuple_kind, syntax::tuple)),
    function("<>(modes?..)", "", Gives(Kind::Tiler, syntax::tiler)),
    function(":(shape, stride)", "", Varies(strided_kind, syntax::layout)),
    function("∘(a, b)", "",
        Varies(|kinds| after(kinds[0], kinds[1]).kind(kinds), |o| after(o.0[0].kind(), o.0[1].kind()).call(o.0))),
    function("[](swizzle, bits, sparsity, address, bit, layout)", "", Gives(Kind::Swizzled, pointer::swizzled)),
    // `partition` of a `thread_value` call that waits for run time. Each Rust expression in it must run once.
    function("partition∘thread_value(layout, threads, values, thread)", "", Cut(partition_among)),
    function("@(step, axis)", "", Gives(Kind::Steps, syntax::step)),
    function("+(a, b)", "", Varies(arithmetic_kind, syntax::add)),
    function("-(a, b)", "", Gives(Kind::Int, |o| syntax::arithmetic(o, "-", i64::checked_sub))),
    function("*(a, b)", "", Varies(arithmetic_kind, syntax::multiply)),
    function("/(a, b)", "", Gives(Kind::Int, |o| syntax::arithmetic(o, "/", i64::checked_div))),
    function("%(a, b)", "", Gives(Kind::Int, |o| syntax::arithmetic(o, "%", i64::checked_rem))),
    function("÷(a, b)", "", Gives(Kind::Int, |o| syntax::arithmetic(o, "//", syntax::floor_divide))),
    function("<<(a, b)", "", Gives(Kind::Int, syntax::shift)),
];

#[rustfmt::skip]
static FUNCTIONS: &[Function] = &[
    function("eval(layout, coord..)", "the offset of an index or a coordinate",
        Varies(|kinds| if kinds[0] == Kind::Coords { Kind::Tuple } else { Kind::Int }, eval)),
    function("coord_of(layout, index)", "the coordinate of an index",
        Gives(Kind::Tuple, |o| give(o.domain()?.coord_of(o.get(1)?)))),
    function("index_of(layout, coord)", "the index of a coordinate",
        Gives(Kind::Int, |o| give(o.domain()?.index_of(o.get::<IntTuple>(1)?)))),
    function("locate(layout, offset)", "a coordinate that has the offset",
        Gives(Kind::Tuple, |o| give(o.layout(0)?.locate(o.get(1)?)))),
    function("size(layout)", "the number of coordinates", Gives(Kind::Int, |o| Ok(o.domain()?.size().into()))),
    function("cosize(layout)", "the length of the range of offsets",
        Gives(Kind::Int, |o| give(o.get::<ComposedLayout>(0)?.cosize()))),
    function("rank(layout)", "the number of top-level modes",
        Gives(Kind::Int, |o| Ok((o.domain()?.rank() as i64).into()))),
    function("depth(layout)", "how deep the tuples nest",
        Gives(Kind::Int, |o| Ok((o.domain()?.depth() as i64).into()))),
    function("shape(layout)", "the extents", Gives(Kind::Tuple, |o| Ok(o.domain()?.shape().into()))),
    function("stride(layout)", "the strides", Gives(Kind::Tuple, |o| Ok(o.layout(0)?.stride().into()))),

    function("make_layout(layouts..)", "the tuple of these layouts, or a shape with a stride",
        Varies(strided_kind, make_layout)),
    function("column_major(shape..)", "compact, first leaf fastest",
        Gives(Kind::Layout, |o| give(Layout::from_shape(o.shape()?)))),
    function("row_major(shape..)", "compact, last leaf fastest",
        Gives(Kind::Layout, |o| give(Layout::row_major_of(o.shape()?)))),
    function("ordered(shape, order)", "compact, with strides that grow with the order",
        Gives(Kind::Layout, |o| give(Layout::ordered(o.get::<IntTuple>(0)?, o.get::<IntTuple>(1)?)))),
    function("identity(shape..)", "the coordinate layout of a shape, for edge masks",
        Gives(Kind::Coords, |o| give(CoordLayout::identity(o.shape()?)))),
    function("swizzle(bits, base, shift, layout?)", "a swizzle, alone or after a layout",
        Varies(swizzle_kind, swizzle)),
    function("offset(offset, layout)", "a layout with a constant added",
        Varies(offset_kind, syntax::offset)),

    function("mode(layout, path..)", "one mode, or a mode of a mode",
        Reshape(|l, o| o.modes(1)?.into_iter().try_fold(l.clone(), |l, mode| l.mode(mode)))),
    function("select(layout, modes..)", "the tuple of these modes", Reshape(|l, o| l.select(&o.modes(1)?))),
    function("group(layout, start, end)", "one mode made of the modes from start up to end",
        Reshape(|l, o| l.group(mode_number(o.get(1)?)?..mode_number(o.get(2)?)?))),
    function("flatten(layout)", "the leaves in one tuple", Reshape(|l, _| Ok(l.flatten()))),
    function("concat(layouts..)", "the modes of all these layouts",
        Gives(Kind::Layout, |o| give(Layout::from_modes(o.all::<Layout>()?.iter().flat_map(Layout::modes))))),
    function("slice(layout, coord)", "the modes marked `_`, at the offset of the others",
        Cut(|l, o| l.slice(o.get::<Slice>(1)?))),
    function("coalesce(layout, profile?)", "the same offsets with the fewest leaves",
        Reshape(|l, o| l.coalesce_by(o.get_or::<IntTuple>(1, 1.into())?))),
    function("filter(layout)", "coalesced, without the leaves of stride 0", Repeat(|l, _| Ok(l.filter()))),

    function("compose(a, b)", "a after b, where b is a layout, a tiler or a swizzle",
        Varies(compose_kind, compose)),
    function("complement(layout, bound?)", "where copies of the layout fit, up to the bound or its cosize",
        Gives(Kind::Layout, complement)),
    function("right_inverse(layout)", "the indices of the offsets 0, 1, 2, ...",
        Varies(inverse_kind, |o| inverse(o, |l| Ok(l.right_inverse()), ComposedLayout::right_inverse))),
    function("left_inverse(layout)", "an index for each offset",
        Varies(inverse_kind, |o| inverse(o, Layout::left_inverse, ComposedLayout::left_inverse))),

    function("logical_divide(layout, tiler)", "(tile, rest), in each mode that the tiler names",
        Reshape(|l, o| l.logical_divide(tiler(o)?))),
    function("zipped_divide(layout, tiler)", "((tile modes), (rest modes))", Reshape(|l, o| l.zipped_divide(tiler(o)?))),
    function("tiled_divide(layout, tiler)", "((tile modes), rest modes)", Reshape(|l, o| l.tiled_divide(tiler(o)?))),
    function("flat_divide(layout, tiler)", "(tile modes, rest modes)", Reshape(|l, o| l.flat_divide(tiler(o)?))),
    function("logical_product(block, tiler)", "(block, copies), in each mode that the tiler names",
        Repeat(|l, o| l.logical_product(tiler(o)?))),
    function("zipped_product(block, tiler)", "((block modes), (copy modes))", Repeat(|l, o| l.zipped_product(tiler(o)?))),
    function("tiled_product(block, tiler)", "((block modes), copy modes)", Repeat(|l, o| l.tiled_product(tiler(o)?))),
    function("flat_product(block, tiler)", "(block modes, copy modes)", Repeat(|l, o| l.flat_product(tiler(o)?))),
    function("blocked_product(block, pattern)", "copies side by side", Repeat(|l, o| l.blocked_product(&o.get(1)?))),
    function("raked_product(block, pattern)", "copies interleaved", Repeat(|l, o| l.raked_product(&o.get(1)?))),

    function("tile_to_shape(block, shape, order?)", "copies of the block that fill the shape",
        Repeat(|l, o| l.tile_to_shape_ordered(o.get::<IntTuple>(1)?, order(o, 2)?))),
    function("local_tile(layout, tiler, coord, step?)", "one tile", Cut(local_tile)),
    function("local_partition(layout, threads, thread, step?)", "one thread's element of every tile",
        Cut(|l, o| l.local_partition_projected(&o.get(1)?, o.get(2)?, step(o)?))),
    function("thread_value(threads, values)", "(thread, value) to an index in the tile",
        Gives(Kind::Layout, |o| give(o.layout(0)?.thread_value(&o.get(1)?)))),
    function("partition(layout, thread_value, thread, tiler?)", "one thread's values in every tile", Cut(partition)),

    function("upcast(layout, factor)", "in wider elements", Varies(recast_kind, |o| recast(o, 1, o.get(1)?))),
    function("downcast(layout, factor)", "in narrower elements", Varies(recast_kind, |o| recast(o, o.get(1)?, 1))),
    function("recast(layout, from, to)", "in elements of another width",
        Varies(recast_kind, |o| recast(o, o.get(1)?, o.get(2)?))),
    function("max_common_vector(a, b)", "how many elements can move as one vector",
        Gives(Kind::Int, |o| Ok(o.layout(0)?.max_common_vector(&o.get(1)?).into()))),

    function("one_to_one(layout)", "proved, or two coordinates that collide, or unknown",
        Gives(Kind::OneToOne, |o| Ok(o.get::<SwizzledLayout>(0)?.one_to_one().into()))),
    function("is_contiguous(layout)", "whether the offsets fill a range, each once",
        Gives(Kind::Bool, |o| give(o.get::<SwizzledLayout>(0)?.is_contiguous()))),
    function("transactions(layout, element_bytes?, vector?, lanes?)", "the most 32-byte sectors in a subgroup's access",
        Gives(Kind::Int, |o| Ok(o.access(1)?.transactions(o.get::<SwizzledLayout>(0)?)?.worst.into()))),
    function("bank_conflicts(layout, element_bytes?, vector?, lanes?)", "the ways of the worst conflict; 1 is none",
        Gives(Kind::Int, |o| Ok(o.access(1)?.bank_conflicts(o.get::<SwizzledLayout>(0)?)?.ways.into()))),
    function("find_swizzle(layouts, element_bytes?, vector?, lanes?)", "the best swizzle for a layout, or for <a, b>",
        Gives(Kind::Swizzle, find_swizzle)),
];

impl Function {
    /// Every function, in the order of the manual.
    pub fn all() -> &'static [Function] {
        FUNCTIONS
    }

    /// The function of this name, or of another library's name for it.
    pub fn find(name: &str) -> Option<&'static Function> {
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, ours)| ours);
        let is_named = |function: &&Function| {
            function.signature.strip_prefix(name).is_some_and(|rest| rest.starts_with('('))
        };
        OPERATORS.iter().chain(FUNCTIONS).chain(FOREIGN).filter(|_| !name.is_empty()).find(is_named)
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.split().0
    }

    /// Its name and operands. `?` marks an operand that may be left out, and `..` one that may repeat.
    pub fn signature(&self) -> &'static str {
        self.signature
    }

    /// What it gives, in a few words.
    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// Whether `word<bits,base,shift>` is a swizzle.
    #[doc(hidden)]
    pub fn is_swizzle_prefix(word: &str) -> bool {
        matches!(word, "Sw" | "S" | "Swizzle")
    }

    /// Whether the operand at this position is a layout or a tiler, as opposed to numbers.
    #[doc(hidden)]
    pub fn takes_layout(&self, position: usize) -> bool {
        let operand = self.split().1.split(',').take(position + 1).last().unwrap_or_default();
        let layouts =
            ["layout", "layouts", "a", "b", "tiler", "block", "pattern", "threads", "values", "thread_value"];
        self.is_operator() || layouts.contains(&operand.trim_matches([' ', ')', '?', '.']))
    }

    /// The name that a misspelt one is closest to, if any is close.
    pub(super) fn most_like(word: &str) -> Option<&'static str> {
        let word = word.to_ascii_lowercase();
        let names = || FUNCTIONS.iter().map(Function::name);
        let closest = names().filter(|_| word.len() < 32).min_by_key(|name| edit_distance(name, &word));
        let closest = closest.filter(|name| edit_distance(name, &word) <= word.len() / 3);
        closest.or_else(|| names().find(|name| word.len() > 3 && name.contains(&word)))
    }

    /// The brackets of its signature, without its name.
    pub(super) fn call_form(&self) -> &'static str {
        &self.signature[self.name().len()..]
    }

    fn split(&self) -> (&'static str, &'static str) {
        self.signature.rsplit_once('(').unwrap_or_default()
    }

    pub(super) fn is_operator(&self) -> bool {
        self.summary.is_empty()
    }

    /// Whether it divides its first operand by its second.
    pub(super) fn is_divide(&self) -> bool {
        self.name().ends_with("_divide") || self.name() == "local_tile"
    }

    pub(super) fn check_arity(&self, given: usize) -> Result<()> {
        let operands = || self.split().1.split(',');
        let too_few = given < operands().filter(|operand| !operand.contains('?')).count();
        if too_few || (given > operands().count() && !self.signature.contains("..")) {
            let message = format!(
                "the call is `{}`, but it has {given} operand{}",
                self.signature,
                if given == 1 { "" } else { "s" }
            );
            return Err(LayoutError::Syntax { message });
        }
        Ok(())
    }

    /// The kind of the result, from the kinds of the operands.
    pub(super) fn kind(&self, kinds: &[Kind]) -> Kind {
        match self.body {
            Gives(kind, _) => kind,
            Varies(kind, _) => kind(kinds),
            Cut(_) if layout_kind(kinds) == Kind::Layout => Kind::Offset,
            Reshape(_) | Cut(_) | Repeat(_) => layout_kind(kinds),
        }
    }

    /// The number of operands must have been checked.
    pub(super) fn call(&self, values: &[Value]) -> Result<Value> {
        let operands = &Operands(values);
        match self.body {
            Gives(_, body) | Varies(_, body) => body(operands),
            Repeat(_) if matches!(values[0], Value::Coords(_)) => {
                Err(values[0].unexpected("a layout of offsets"))
            }
            Reshape(body) | Repeat(body) => lift(operands, |layout| body(layout, operands)),
            Cut(body) => lift(operands, |layout| body(layout, operands)),
        }
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.signature)
    }
}

fn edit_distance(a: &str, b: &str) -> usize {
    let mut row: Vec<usize> = (0..=b.len()).collect();
    for (i, x) in a.bytes().enumerate() {
        let mut diagonal = core::mem::replace(&mut row[0], i + 1);
        for (j, y) in b.bytes().enumerate() {
            let best = (diagonal + usize::from(x != y)).min(row[j] + 1).min(row[j + 1] + 1);
            diagonal = core::mem::replace(&mut row[j + 1], best);
        }
    }
    row[b.len()]
}
