//! Swizzles on pointers, which act on bytes.

use cosize_layout::{Swizzle, SwizzledLayout};
use proptest::prelude::*;

use crate::oracle::offsets;
use crate::strategy::{config, strided};
use crate::{answer, check_answers, check_errors};

#[test]
fn spellings_of_one_pointer() {
    for text in [
        "Sw<3,4,3> o smem_ptr[16b](unset) o (_8,_64):(_64,_1)",
        "Sw<3,4,3>osmem_ptr[16b](unset)o(8,64):(64,1)",
        "Swizzle<3,4,3> o smem_ptr [16b] ( unset )\n o (8,64):(64,1)",
        "S<3,4,3> o smem_ptr[16b] o (8,64):(64,1)",
        "Swizzle(3,4,3) o smem_ptr_16b(unset) o row_major(8,64)",
        "Swizzle<3,4,3> o smem_ptr_flag_bits<16> o (8,64):(64,1)",
        "Sw<3,4,3> o smem_sparse<2>_ptr[32b](unset) o (8,64):(64,1)",
        "Sw<3,4,3>_smem_ptr[16b](0x7f8800000400) o (8,64):(64,1)",
        "Sw<3,4,3>_smem_ptr[16b](00007FF600000400) o (8,64):(64,1)",
        "Sw<3,4,3>_smem_ptr[16b](SMEM_ADDR_A) o (8,64):(64,1)",
        "Sw<3,4,3>_gmem_ptr[16b](...) o (8,64):(64,1)",
        "Sw<3,4,3>_ptr[16b]((nil)) o (8,64):(64,1)",
        "tensor<ptr<f16, smem, align<1024>, S<3,4,3>> o (8,64):(64,1)>",
        "ptr<bf16, smem, S<3,4,3>> o (8,64):(64,1)",
        "recast(Sw<3,4,3>, 8, 16) o (8,64):(64,1)",
    ] {
        assert_eq!(answer(text), "Sw<3,3,3> o 0 o (8,64):(64,1)", "{text}");
    }
}

#[test]
fn widths_and_addresses() {
    check_answers(&[
        ("eval(Sw<3,4,3> o smem_ptr[16b](unset) o (8,64):(64,1), (1,0))", "72"),
        ("eval(Sw<2,5,2> o smem_ptr[32b](unset) o (32,4):(1,32), (0,1))", "40"),
        ("Sw<3,4,3> o smem_ptr[1b](unset) o 8:1", "Sw<3,7,3> o 0 o 8:1"),
        ("Sw<3,4,3> o smem_ptr[128b](unset) o 8:1", "Sw<3,0,3> o 0 o 8:1"),
        ("Sw<0,4,3> o smem_ptr[24b](0x30) o 8:1", "Sw<0,4,3> o 0 o 8:1"),
        ("tensor<ptr<f4E2M1FN, smem, align<1024>, S<3,4,3>> o 8:1>", "Sw<3,5,3> o 0 o 8:1"),
        ("tensor<ptr<tf32, smem, align<1024>, S<3,4,3>> o 8:1>", "Sw<3,2,3> o 0 o 8:1"),
        ("Sw<3,4,3>_smem_ptr[16b](0x7f0000000480) o 8:1", "Sw<3,3,3> o 64 o 8:1"),
        ("Sw<3,4,3>_smem_subptr[4b](0x7f0000000401.4) o 8:1", "Sw<3,5,3> o 3 o 8:1"),
        ("upcast(Sw<3,4,3> o smem_ptr[16b](unset) o 64:1, 2)", "Sw<3,2,3> o 0 o 32:1"),
    ]);
}

#[test]
fn pointers_that_are_refused() {
    check_errors(&[
        ("Sw<3,4,3> o smem_ptr[6b](unset) o 8:1", "element is 6, but must be a power of two"),
        ("Sw<3,4,3> o smem_ptr[256b](unset) o 8:1", "element is 256"),
        ("Sw<3,4,3> o smem_ptr[0b](unset) o 8:1", "element is 0"),
        ("ComposedLayout<Sw<3,4,3>, smem_ptr_flag_bits<-9223372036854775808>, 8:1>", "element is -9"),
        ("Sw<3,4,3> o smem_sparse<0>_ptr[16b](unset) o 8:1", "sparsity is 0"),
        ("Sw<3,4,3> o smem_sparse<3>_ptr[16b](unset) o 8:1", "sparsity is 3"),
        ("Sw<3,57,3> o smem_ptr[1b](unset) o 8:1", "at most 63"),
        ("Sw<3,4,3>_smem_ptr[32b](0x402) o 8:1", "address is 1026"),
        ("Sw<3,4,3>_smem_ptr[32b](0x7f..80) o 8:1", "`0x7f..80` is not an address"),
        ("Sw<3,4,3> o smem_ptr[16b](unset o 8:1", "mismatched nesting"),
        ("Sw<3,4,3> o smem_ptr[16b](unset)", "expected `o` and a layout"),
        ("Sw<3,4,3> o smem_ptr[16](unset) o 8:1", "`smem_ptr[16b]`"),
        ("8:1 o smem_ptr[16b](unset) o 8:1", "expected a swizzle"),
        ("compose(Sw<3,4,3>, smem_ptr[16b](unset) o 8:1)", "only right after its swizzle"),
        ("tensor<ptr<i1, smem, S<3,4,3>> o 8:1>", "found `i1`"),
        ("recast(Sw<3,4,3>, 8, 24)", "the new width is 24"),
    ]);
}

fn power_of_two(largest: u32) -> impl Strategy<Value = i64> {
    (0..=largest).prop_map(|log| 1 << log)
}

proptest! {
    #![proptest_config(config(500))]

    #[test]
    fn the_swizzle_moves_bytes(
        (bits, base, gap, upwards) in (1..4_u32, 0..6_u32, 0..3_u32, any::<bool>()),
        (width, sparsity) in (power_of_two(8), power_of_two(2)),
        element in 0..1_000_000_i64,
        layout in strided(3, 0..=300),
    ) {
        let distance = bits + gap;
        let (read, written) = if upwards { (base, base + distance) } else { (base + distance, base) };
        let on_bytes = |byte: i64| (0..bits).fold(byte, |moved, k| moved ^ (byte >> (read + k) & 1) << (written + k));
        let swizzle = Swizzle::new(bits.into(), base.into(), i64::from(read) - i64::from(written))?;
        let (byte, bit) = (element * width / 8, element * width % 8);
        let text = format!("{swizzle}_smem_sparse<{sparsity}>_ptr[{width}b]({byte:#x}.{bit}) o {layout}");
        let parsed = text.parse::<SwizzledLayout>();
        prop_assert_eq!(parsed.is_ok(), width <= 8 << base, "{}", text);
        let Ok(parsed) = parsed else { return Ok(()) };

        let origin = byte - byte % (1 << (base + bits + distance));
        for (index, offset) in (0..).zip(offsets(&layout)) {
            let place = (element + offset / sparsity) * width;
            let moved = (on_bytes(place / 8) - origin) * 8 + place % 8;
            prop_assert_eq!(parsed.at(index)?, moved / width * sparsity + offset % sparsity, "{}", text);
        }
    }
}
