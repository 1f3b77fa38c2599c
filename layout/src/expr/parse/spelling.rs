//! CuTe's types and calls in C++ and in the Python DSL, each with what it means here.

use alloc::vec;
use alloc::vec::Vec;

use crate::expr::Expr;

/// The function of the same name, with the operands in the same order.
pub(super) const SAME: &str = "";

/// The first row that fits is taken. `a|b` are two names, and `cute.` marks a row for Python alone. A parameter with `..`
/// is the tuple of the operands that are left, and a capitalised one is that tag.
#[rustfmt::skip]
const SPELLINGS: &[(&str, &str)] = &[
    ("Int|C<value>", "cute_int(value)"),
    ("constant|integral_constant<type, value>", "cute_int(value)"),
    ("int|Int32|Int64(value)", "cute_int(value)"),
    ("sizeof_bits|sizeof_bits_v<type>", "cute_bits(type)"),
    ("sizeof(type)", "(cute_bits(type) + 7) / 8"),
    ("ceil_div(input, tiler)", "cute_ceil_div(input, tiler)"),
    ("product(a)", "size(a)"),
    ("product_each(a)", "cute_mode_sizes(a)"),
    ("decltype|print|print_layout|print_tensor|print_latex(value)", "value"),

    ("Shape|Stride|Step|Coord|tuple|ArithmeticTuple<modes..>", "modes"),
    ("make_shape|make_stride|make_step|make_coord|make_tuple|make_arithmetic_tuple(modes..)", "modes"),
    ("Tile<modes..>", "cute_tiler(modes)"),
    ("E<path..>", "cute_basis(1, path)"),
    ("E(mode)", "cute_basis(1, mode)"),
    ("ScaledBasis<value, path..>", "cute_basis(value, path)"),

    ("Layout<shape>", "column_major(shape)"),
    ("Layout<shape, LayoutLeft>", "column_major(shape)"),
    ("Layout<shape, LayoutRight>", "row_major(shape)"),
    ("Layout<shape, stride>", "shape:stride"),
    ("make_layout|make_ordered_layout(shape, LayoutLeft)", "column_major(shape)"),
    ("make_layout|make_ordered_layout(shape, LayoutRight)", "row_major(shape)"),
    ("make_layout|Layout(shape, stride?)", SAME),
    ("make_swizzle|Swizzle(b, m, s)", "swizzle(b, m, s)"),
    ("ComposedLayout<inner, offset, outer>", "cute_composed(inner, offset, outer)"),
    ("make_composed_layout|composition(inner, offset, outer)", "cute_composed(inner, offset, outer)"),

    ("smem_ptr_flag", "cute_pointer(1, 1, 0, 0)"),
    ("smem_ptr_flag_bits<bits>", "cute_pointer(bits, 1, 0, 0)"),
    ("smem_sparse_ptr_flag_bits<sparsity, bits>", "cute_pointer(bits, sparsity, 0, 0)"),
    ("counting_iter|counting_iterator|make_counting_iterator(start)", "cute_origin(start)"),
    ("counting_iterator|make_counting_iterator<type>(start)", "cute_origin(start)"),
    ("make_inttuple_iter(origin)", "cute_origin(origin)"),
    ("make_inttuple_iter(origin..)", "cute_origin(origin)"),
    ("make_tensor(iterator, shape, LayoutLeft)", "cute_view(iterator, column_major(shape))"),
    ("make_tensor(iterator, shape, LayoutRight)", "cute_view(iterator, row_major(shape))"),
    ("make_tensor(iterator, shape, stride)", "cute_view(iterator, shape:stride)"),
    ("make_tensor(iterator, layout)", "cute_view(iterator, layout)"),
    ("make_tensor<type>(shape, LayoutLeft)", "cute_tensor(column_major(shape))"),
    ("make_tensor<type>(shape, LayoutRight)", "cute_tensor(row_major(shape))"),
    ("make_tensor<type>(shape, stride)", "cute_tensor(shape:stride)"),
    ("make_tensor<type>(layout)", "cute_tensor(layout)"),
    ("make_identity_tensor(shape)", "cute_tensor(make_identity_layout(shape))"),

    ("size<path..>(a)", "size(cute_get(a, path))"),
    ("cosize<path..>(a)", "cosize(cute_get(a, path))"),
    ("rank<path..>(a)", "rank(cute_get(a, path))"),
    ("depth<path..>(a)", "depth(cute_get(a, path))"),
    ("shape<path..>(a)", "shape(cute_get(a, path))"),
    ("stride<path..>(a)", "stride(cute_get(a, path))"),
    ("size(a, mode)", "size(cute_get(a, mode))"),
    ("cosize(a, mode)", "cosize(cute_get(a, mode))"),
    ("rank(a, mode)", "rank(cute_get(a, mode))"),
    ("shape(input, mode)", "shape(cute_get(input, mode))"),
    ("get|layout<path..>(input)", "cute_get(input, path)"),
    ("get(input, mode)", "cute_get(input, mode)"),
    ("select<modes..>(input)", "cute_select(input, modes)"),
    ("select(input, mode)", "cute_select(input, mode)"),
    ("take<begin, end>(input)", "cute_take(input, begin, end)"),
    ("group|group_modes<begin, end>(input)", "cute_group(input, begin, end)"),
    ("group_modes(input, begin, end)", "cute_group(input, begin, end)"),
    ("group_modes(input, begin)", "cute_group(input, begin)"),
    ("flatten(a)", "cute_flatten(a)"),
    ("filter_zeros(input)", "cute_filter_zeros(input)"),
    ("append(input, elem)", "cute_append(input, elem)"),
    ("append(input, elem, up_to_rank)", "cute_append(input, elem, up_to_rank)"),
    ("append<rank>(input, elem)", "cute_append(input, elem, rank)"),
    ("append<rank>(input)", "cute_append(input, 1:0, rank)"),
    ("prepend(input, elem)", "cute_prepend(input, elem)"),
    ("prepend(input, elem, up_to_rank)", "cute_prepend(input, elem, up_to_rank)"),
    ("prepend<rank>(input, elem)", "cute_prepend(input, elem, rank)"),
    ("prepend<rank>(input)", "cute_prepend(input, 1:0, rank)"),
    ("cute.dice(src, dicer)", "cute_dice(src, dicer)"),
    ("dice(dicer, src)", "cute_dice(src, dicer)"),
    ("slice_(src, coord)", "cute_slice(src, coord)"),
    ("slice_and_offset(coord, src)", "slice(src, coord)"),
    ("crd2idx(coord, layout)", "eval(layout, coord)"),
    ("crd2idx(coord, shape, stride)", "eval(shape:stride, coord)"),
    ("idx2crd(idx, shape)", "coord_of(shape, idx)"),

    ("size|cosize|rank|depth(a)", SAME),
    ("shape|filter|right_inverse|left_inverse(input)", SAME),
    ("coalesce(input, target_profile?)", SAME),
    ("composition(lhs, rhs)", SAME),
    ("complement(input, cotarget)", SAME),
    ("logical_divide|zipped_divide|tiled_divide|flat_divide(target, tiler)", SAME),
    ("blocked_product|raked_product(block, tiler)", SAME),
    ("tile_to_shape(atom, shape, LayoutLeft)", "tile_to_shape(atom, shape)"),
    ("tile_to_shape(atom, shape, LayoutRight)", "cute_tile_right(atom, shape)"),
    ("tile_to_shape(atom, trg_shape, order?)", SAME),
    ("local_tile(input, tiler, coord, proj?)", SAME),
    ("local_partition(target, tiler, index, proj?)", SAME),
    ("upcast<factor>(layout)", "upcast(layout, factor)"),
    ("downcast<factor>(layout)", "downcast(layout, factor)"),
    ("recast_layout<old, new>(layout)", "recast(layout, cute_bits(old), cute_bits(new))"),
    ("recast_layout(new_type_bits, old_type_bits, src_layout)", "recast(src_layout, old_type_bits, new_type_bits)"),

    // The shared-memory atoms of GMMA and UMMA, in bits.
    ("Layout_K_INTER_Atom<type>", "upcast(Sw<0,4,3> o (8,128):(128,1), cute_bits(type))"),
    ("Layout_K_SW32_Atom<type>", "upcast(Sw<1,7,3> o (8,256):(256,1), cute_bits(type))"),
    ("Layout_K_SW64_Atom<type>", "upcast(Sw<2,7,3> o (8,512):(512,1), cute_bits(type))"),
    ("Layout_K_SW128_Atom<type>", "upcast(Sw<3,7,3> o (8,1024):(1024,1), cute_bits(type))"),
    ("Layout_MN_INTER_Atom<type>", "upcast(Sw<0,4,3> o (128,8):(1,128), cute_bits(type))"),
    ("Layout_MN_SW32_Atom<type>", "upcast(Sw<1,7,3> o (256,8):(1,256), cute_bits(type))"),
    ("Layout_MN_SW64_Atom<type>", "upcast(Sw<2,7,3> o (512,8):(1,512), cute_bits(type))"),
    ("Layout_MN_SW128_Atom<type>", "upcast(Sw<3,7,3> o (1024,8):(1,1024), cute_bits(type))"),

    ("X|Underscore", "_"),
    ("LayoutLeft|GenColMajor", "cute_LayoutLeft()"),
    ("LayoutRight|GenRowMajor", "cute_LayoutRight()"),
];

/// One way to write a type, a call or a bare name.
#[derive(Clone, Copy)]
pub(super) struct Spelling {
    /// The parameters between `<` and `>`, if it has those.
    pub(super) template: Option<&'static str>,
    /// The parameters between `(` and `)`, if it has those.
    pub(super) parameters: Option<&'static str>,
    pub(super) meaning: &'static str,
}

/// The operands of a type or a call, each with its keyword.
pub(super) type Arguments<'a> = Vec<(Option<&'a str>, Expr)>;

/// The operands that each parameter takes.
pub(super) type Bindings = Vec<(&'static str, Vec<Expr>)>;

impl Spelling {
    pub(super) fn new(signature: &'static str, meaning: &'static str) -> Self {
        let between = |open, close| Some(signature.split_once(open)?.1.split_once(close)?.0);
        Self { template: between('<', '>'), parameters: between('(', ')'), meaning }
    }

    /// The rows for a name.
    pub(super) fn all(name: &str, is_python: bool) -> Vec<Self> {
        let is_named = |signature: &str| {
            let names = signature.split(['<', '(']).next().unwrap_or_default();
            names
                .strip_prefix("cute.")
                .filter(|_| is_python)
                .unwrap_or(names)
                .split('|')
                .any(|ours| ours == name)
        };
        let rows = SPELLINGS.iter().filter(|(signature, _)| signature.contains(name) && is_named(signature));
        rows.map(|(signature, meaning)| Self::new(signature, meaning)).collect()
    }

    /// Gives each parameter its operands, if they fit.
    pub(super) fn bind(
        &self,
        template: Option<&Arguments>,
        operands: Option<&Arguments>,
    ) -> Option<Bindings> {
        let mut bindings = Vec::new();
        for pair in [(self.template, template), (self.parameters, operands)] {
            match pair {
                (Some(parameters), Some(arguments)) => bind_list(parameters, arguments, &mut bindings)?,
                (None, None) => {}
                _ => return None,
            }
        }
        Some(bindings)
    }
}

fn bind_list(parameters: &'static str, arguments: &Arguments, bindings: &mut Bindings) -> Option<()> {
    let mut in_order = arguments.iter().take_while(|(keyword, _)| keyword.is_none()).map(|(_, expr)| expr);
    let (mut taken, mut has_gap) = (0, false);
    for parameter in parameters.split(", ") {
        let name = parameter.trim_end_matches(['?', '.']);
        let by_keyword =
            || arguments.iter().find(|(keyword, _)| *keyword == Some(name)).map(|(_, expr)| expr);
        let operands: Vec<&Expr> = if parameter.ends_with("..") {
            in_order.by_ref().collect()
        } else if let Some(operand) = in_order.next().or_else(by_keyword) {
            let is_tag = name.starts_with(char::is_uppercase);
            if has_gap || (is_tag && operand.operands_of(&alloc::format!("cute_{name}")).is_none()) {
                return None;
            }
            vec![operand]
        } else {
            has_gap = true;
            parameter.ends_with('?').then(Vec::new)?
        };
        taken += operands.len();
        bindings.push((parameter, operands.into_iter().cloned().collect()));
    }
    (taken == arguments.len()).then_some(())
}
