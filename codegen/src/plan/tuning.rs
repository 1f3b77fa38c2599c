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
    /// The least run of bytes that neighbouring threads read in a row: whole sectors, against a deeper tree.
    pub row_bytes: u32,
    /// The most threads across the columns while a thread walks down them: long runs, against a tile with few rows.
    pub column_threads: u32,
    /// The accesses that a thread may keep in registers so that a row is read only once.
    pub resident_accesses: u32,
    /// The elements in a tile that is transposed: long runs on both sides, against workgroups that fit at once.
    pub transpose_tile: u32,
    /// The threads side by side along the written dim, where narrow elements are transposed in registers: long runs
    /// written, against long runs read.
    pub block_lanes: u32,
    /// The values of a body times a thread's points, above which unrolling costs more compile time than it saves.
    pub unrolled_values: u32,
    /// The threads that keep a large device busy.
    pub busy_threads: u64,
    /// The workgroups that a long loop is split among: an even finish, against partial results to combine.
    pub split_workgroups: u64,
    /// The turns of a loop from which a second pass is worth its launch.
    pub split_turns: u64,
    /// The fewest turns in a chunk: a short wait for the last workgroup, against more totals.
    pub chunk_turns: u64,
    /// The items in each piece of a long segment: the longest wait for one thread, against scratch.
    pub segment_piece: u32,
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
    /// The keys that a thread sorts in each pass: long runs in the output, against workgroups to spread.
    pub sort_rounds: u32,
}

impl Tuning {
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
            row_bytes: 256,
            column_threads: 32,
            resident_accesses: 8,
            transpose_tile: 4096,
            block_lanes: 4,
            unrolled_values: 2048,
            busy_threads: 1 << 18,
            split_workgroups: 4096,
            split_turns: 16,
            chunk_turns: 2,
            segment_piece: 256,
            bin_workgroups: 1024,
            bin_accesses: 8,
            bin_threads: 512,
            bin_batch: 4,
            indexed_bytes: 7 << 30,
            sort_rounds: 8,
        }
    }
}
