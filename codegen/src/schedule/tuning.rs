//! The planner's tunable numbers. They were measured on an H100 and an H200; each says what it trades.

/// How the planner trades one cost against another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// Threads in a workgroup. Fewer spread small problems better; more share the cost of a tree.
    pub threads: u32,
    /// The bytes that a thread asks for before it waits for any: latency hidden, against registers.
    pub bytes_in_flight: u32,
    /// The same, in a kernel with no loop of its own, whose threads end as soon as they have stored.
    pub streaming_bytes: u32,
    /// The same again, where a load must first wait for its index.
    pub gathering_bytes: u32,
    /// A cap on the accesses that those bytes take: code size.
    pub accesses_in_flight: u32,
    /// The items of a segment in flight. Short segments waste the rest.
    pub segment_unroll: u32,
    /// Threads in a workgroup that reduces segments. Its slot is held until the longest of them is done.
    pub segment_threads: u32,
    /// The least run of bytes that neighbouring threads read of a segment's item: whole sectors, against idle lanes.
    pub segment_row_bytes: u32,
    /// The least run of bytes that neighbouring threads read in a row: whole sectors, against a deeper tree.
    pub row_bytes: u32,
    /// The most threads across the columns while a thread walks down them: long runs, against a tile with few rows.
    pub column_threads: u32,
    /// The longest row that gets one thread for each access, power of two or not: no idle lanes, against a division.
    pub exact_row: u32,
    /// The accesses that a thread may keep in registers so that a row is read only once.
    pub resident_accesses: u32,
    /// The same in words, for a row that takes all of a workgroup's threads. Those have 64 registers each.
    pub resident_words: u32,
    /// The elements in a tile that is transposed: long runs on both sides, against workgroups that fit at once.
    pub transpose_tile: u32,
    /// The threads side by side along the written dim, where narrow elements are transposed in registers: long runs
    /// written, against long runs read.
    pub block_lanes: u32,
    /// The rows of a stencil that one thread takes: a halo shared by more of them, against registers.
    pub window_rows: u32,
    /// Its threads along a row: long runs, against tiles that touch an edge.
    pub window_lanes: u32,
    /// The longest loop over a window that is unrolled whole: each element loaded once, against a shader for each length.
    pub window_taps: u32,
    /// Its loads times a thread's points: reuse, against compile time.
    pub window_values: u32,
    /// The threads of a product: a larger tile, against workgroups that fit at once.
    pub product_threads: u32,
    /// The totals that each holds in registers, and half of those on matrices: operands reused, against registers.
    pub product_values: u32,
    /// The values of a body times a thread's points, above which unrolling costs more compile time than it saves.
    pub unrolled_values: u32,
    /// The steps up to which long rows are reduced with half the bytes in flight: a short wait for each of the few waves
    /// of workgroups, against more trees.
    pub short_steps: u64,
    /// The steps of a pass that gets the schedule of its class, or 0: few shaders for an axis that grows, against masks.
    pub class_steps: u64,
    /// Its lanes, if many of them are idle.
    pub class_lanes: u64,
    /// The threads that keep a large device busy.
    pub busy_threads: u64,
    /// The workgroups that a long loop is split among: an even finish, against partial results to combine.
    pub split_workgroups: u64,
    /// The same, for a loop too short to give each of those `split_turns`: the fewest that fill a large device.
    pub least_split_workgroups: u64,
    /// The turns of a loop from which a second pass is worth its launch.
    pub split_turns: u64,
    /// The fewest turns in a chunk: a short wait for the last workgroup, against more totals.
    pub chunk_turns: u64,
    /// The items in each piece of a long segment: the longest wait for one thread, against scratch.
    pub segment_piece: u32,
    /// The steps of ranges from data that are left to a row's few threads: the longest wait for those, against rows
    /// that take a workgroup each.
    pub long_row: u32,
    /// The workgroups that long ranges are shared among: an even finish, against those that find nothing to do.
    pub range_workgroups: u64,
    /// The updates that are sorted at once, if no argument has as many elements: fewer dispatches, against scratch.
    pub slab_updates: u64,
    /// The same for the partial totals of split loops.
    pub slab_totals: u64,
    /// The workgroups that fill private bins: an even finish, against bins to clear and sum.
    pub bin_workgroups: u64,
    /// The accesses in flight in those, which have few threads to hide latency with.
    pub bin_accesses: u32,
    /// Their threads. Those beyond the columns of bins load and check in parallel, but take turns to merge.
    pub bin_threads: u32,
    /// The updates whose bins are read at once: fewer waits, against comparing each pair.
    pub bin_batch: u32,
    /// The most memory that one dispatch reaches through indices. Past 8 GiB an H200's address translation thrashes,
    /// and a gather is thirty times slower; each further part costs a pass over the indices.
    pub indexed_bytes: u64,
    /// The keys with one digit in a workgroup's tile: whole sectors written, against shared memory.
    pub sort_run: u32,
    /// The most keys in that tile: long runs, against workgroups that fit at once.
    pub sort_tile: u32,
    /// The fewest, where there are many keys: work beside its barriers, against registers.
    pub least_sort_tile: u32,
    /// The workgroups that few keys are spread over: a short wait for each, against more counts.
    pub sort_workgroups: u32,
    /// The most bits that a pass sorts by: fewer passes, against shorter runs to write and more counts.
    pub sort_bits: u32,
    /// The bytes of keys and payloads that a thread holds where tiles look back: long runs, against registers.
    pub chain_bytes: u32,
    /// The workgroups that count the digits for such tiles: an even finish, against their atomics on one table.
    pub counting_workgroups: u32,
    /// The shared memory that the workgroups on one core of a large device have between them. Through Vulkan, an H200
    /// gives them 48 KiB.
    pub core_bytes: u32,
    /// About as many cores as it has. Buckets that run at once go through the items abreast, and so share the sectors
    /// that they fetch.
    pub cores: u64,
    /// The waves of buckets, one to a core, that still share enough sectors to be worth their size.
    pub bucket_waves: u64,
    /// Past those, the buckets on each core: one's waits hidden by the others, against more bits to sort by.
    pub buckets_on_a_core: u32,
    /// The widest slice that is merged in buckets. Wider ones make a full sort cheap beside them.
    pub bucket_slice: u64,
    /// The same for several buckets on a core, which take two passes to sort into and share few sectors.
    pub small_bucket_slice: u64,
    /// The items for each key from which wider slices still take those, as their rows are then seldom written.
    pub small_bucket_items: u64,
    /// The most threads that fill the buckets on a core: latency hidden, against registers for each.
    pub bucket_threads: u32,
    /// The most threads along a row: reads that join up, against threads that all follow one item.
    pub bucket_across: u32,
    /// A bucket's rows for each item that bids in a round: few that lose, against more barriers.
    pub rows_per_bid: u32,
    /// The items that a core has in flight: latency hidden, against the stretch of items that the cache must hold.
    pub bucket_items: u32,
    /// With several buckets on a core, the elements that it has in flight: latency hidden, against rounds with no items.
    pub small_bucket_elements: u32,
    /// The fewest keys that are worth buckets. Below it one pass groups them, and items meet too often.
    pub bucket_keys: u64,
    /// The laps that an item waits before its row is totalled in registers: quick relief, against needless trees.
    pub bucket_patience: u32,
    /// The parts that the items are marked into, for each bucket that runs at once: an even finish on skewed keys, against
    /// more tables to add up.
    pub bucket_parts: u64,
}

impl Tuning {
    /// For launches on a device. A large one takes a small pass in a few launches' time; past that, masks begin to show.
    pub fn by_class() -> Self {
        Self { short_steps: 1 << 24, class_steps: 1 << 23, ..Self::default() }
    }

    /// The variations on the default that are most likely to matter on another device.
    pub fn candidates() -> impl Iterator<Item = Self> {
        let vary = |threads, quarters: u32| {
            let usual = Self::default();
            let scale = |amount: u32| (amount * quarters / 4).max(1);
            Self {
                threads,
                bytes_in_flight: scale(usual.bytes_in_flight),
                streaming_bytes: scale(usual.streaming_bytes),
                gathering_bytes: scale(usual.gathering_bytes),
                accesses_in_flight: scale(usual.accesses_in_flight),
                segment_unroll: scale(usual.segment_unroll),
                transpose_tile: scale(usual.transpose_tile),
                product_threads: threads,
                product_values: scale(usual.product_values),
                ..usual
            }
        };
        [64, 128, 256, 512]
            .into_iter()
            .flat_map(move |threads| [1, 2, 4, 8].map(|quarters| vary(threads, quarters)))
    }
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            threads: 256,
            bytes_in_flight: 64,
            streaming_bytes: 16,
            gathering_bytes: 32,
            accesses_in_flight: 8,
            segment_unroll: 4,
            segment_threads: 128,
            segment_row_bytes: 16,
            row_bytes: 256,
            column_threads: 32,
            exact_row: 128,
            resident_accesses: 8,
            resident_words: 52,
            transpose_tile: 4096,
            block_lanes: 4,
            window_rows: 2,
            window_lanes: 32,
            window_taps: 16,
            window_values: 512,
            product_threads: 128,
            product_values: 64,
            unrolled_values: 2048,
            short_steps: 0,
            class_steps: 0,
            class_lanes: 1 << 22,
            busy_threads: 1 << 18,
            split_workgroups: 4096,
            least_split_workgroups: 512,
            split_turns: 16,
            chunk_turns: 2,
            segment_piece: 256,
            long_row: 1024,
            range_workgroups: 2048,
            slab_updates: 1 << 24,
            slab_totals: 1 << 22,
            bin_workgroups: 128,
            bin_accesses: 4,
            bin_threads: 256,
            bin_batch: 8,
            indexed_bytes: 7 << 30,
            sort_run: 12,
            sort_tile: 4096,
            least_sort_tile: 2048,
            sort_workgroups: 256,
            sort_bits: 9,
            chain_bytes: 192,
            counting_workgroups: 1024,
            core_bytes: 48 << 10,
            cores: 128,
            bucket_waves: 4,
            buckets_on_a_core: 4,
            bucket_slice: 31,
            small_bucket_slice: 15,
            small_bucket_items: 8,
            bucket_threads: 1024,
            bucket_across: 4,
            rows_per_bid: 3,
            bucket_items: 1024,
            small_bucket_elements: 6144,
            bucket_keys: 256,
            bucket_patience: 6,
            bucket_parts: 4,
        }
    }
}
