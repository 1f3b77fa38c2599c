//! What a device offers, as far as it changes the generated code.

/// The limits and features that code is generated for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The most bytes in one storage binding.
    pub binding_bytes: u64,
    /// What a binding's start must be a multiple of.
    pub binding_alignment: u64,
    /// The most bytes in one buffer. A larger tensor is stored in several of [`Self::chunk_bytes`].
    pub buffer_bytes: u64,
    /// The greatest extent in one dispatch.
    pub longest_axis: u32,
    /// The most storage bindings in one dispatch.
    pub bindings: u32,
    /// The bytes of memory that a workgroup shares.
    pub shared_bytes: u32,
    /// The most threads in a workgroup.
    pub threads: u32,
    /// The most workgroups on one axis of a dispatch.
    pub workgroups_per_axis: u32,
    /// The least and the greatest subgroup size, if subgroup operations may be used.
    pub subgroups: Option<(u32, u32)>,
    /// The side of the square cooperative matrices that may be used, of f16 with totals in f32. There is then one
    /// subgroup size.
    pub matrix_side: Option<u32>,
    /// Whether f32 has a native atomic add.
    pub float_atomics: bool,
    /// Whether the driver is known to do more than WGSL promises: `fma` is one fused instruction that it never takes
    /// apart, a NaN loses and -0 is below +0 in `min` and `max` of f32, and `pack2x16float` rounds to the nearest, ties to even.
    pub exact_floats: bool,
    /// Where workgroups are known to start in the order of their numbers, how often one asks an earlier one for its
    /// total. It then works that out itself, which is right on any device, but slow.
    pub patience: Option<u32>,
    /// Whether f64 may be used.
    pub f64: bool,
    /// Whether the WGSL is for a browser, which wants a directive for subgroups that naga refuses.
    pub browser: bool,
}

impl Target {
    /// The usual [`Self::patience`]: needless work, against the wait for a workgroup that has stalled.
    pub const PATIENCE: u32 = 256;

    /// WebGPU's default limits, with no optional feature.
    pub const PORTABLE: Self = Self {
        binding_bytes: 128 << 20,
        binding_alignment: 256,
        buffer_bytes: 256 << 20,
        longest_axis: u32::MAX,
        bindings: 8,
        shared_bytes: 16 << 10,
        threads: 256,
        workgroups_per_axis: 65_535,
        subgroups: None,
        matrix_side: None,
        float_atomics: false,
        exact_floats: false,
        patience: None,
        f64: false,
        browser: false,
    };

    /// The size of every subgroup, if there is but one.
    pub(crate) fn subgroup_size(&self) -> Option<u32> {
        self.subgroups.filter(|(smallest, largest)| smallest == largest).map(|(size, _)| size)
    }

    /// A view that no one binding can hold is bound in pages of this size.
    pub const fn page_bytes(&self) -> u64 {
        1 << self.binding_bytes.ilog2()
    }

    /// The size of each buffer of a tensor that needs several. It is whole pages.
    pub const fn chunk_bytes(&self) -> u64 {
        1 << self.buffer_bytes.ilog2()
    }

    /// What discrete GPUs commonly offer through wgpu's native backends.
    pub const fn discrete(subgroup_size: u32) -> Self {
        Self {
            binding_bytes: (1 << 31) - 4,
            buffer_bytes: 1 << 31,
            bindings: 32,
            shared_bytes: 48 << 10,
            threads: 1024,
            subgroups: Some((subgroup_size, subgroup_size)),
            matrix_side: Some(if subgroup_size < 32 { 8 } else { 16 }),
            float_atomics: true,
            exact_floats: true,
            patience: Some(Self::PATIENCE),
            f64: true,
            ..Self::PORTABLE
        }
    }
}
