//! What it costs when the threads of a subgroup access memory through a layout.

use alloc::vec::Vec;
use core::ops::RangeInclusive;

use crate::limits::MAX_ENUMERATION;
use crate::{LayoutError, Result, Swizzle, SwizzledLayout};

/// The most for each number of an [`Access`], and for the bytes of one thread's access.
const MAX_PARAMETER: i64 = 1024;
/// The work grows with the words that are touched, so wide elements count for more.
const MAX_BYTES: i64 = 4 * MAX_ENUMERATION;

/// How threads access memory. The layouts that it judges map `(thread, value..)` to an offset in elements:
/// mode 0 is the thread, and a layout of rank 1 has one value.
///
/// ```
/// # use cosize_layout::{Access, Layout, SwizzledLayout};
/// // Each thread reads down a row-major 32 x 32 tile of f32: all hit one bank.
/// let (by_column, by_row) = (Layout::row_major(&[32, 32])?, Layout::column_major(&[32, 32])?);
/// let access = Access::new(4);
/// assert_eq!(access.bank_conflicts(&by_column)?.ways, 32);
/// assert_eq!(access.transactions(&by_row)?.worst, 4);
///
/// let swizzle = access.find_swizzle([&by_column, &by_row])?;
/// assert_eq!(swizzle.to_string(), "Sw<5,0,5>");
/// assert_eq!(access.bank_conflicts(SwizzledLayout::new(swizzle, by_column))?.ways, 1);
/// # Ok::<(), cosize_layout::LayoutError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Access {
    /// The size of an element.
    pub element_bytes: i64,
    /// How many consecutive values a thread accesses at once. It starts as 1.
    pub vector: i64,
    /// The threads in a subgroup. It starts as 32.
    pub lanes: i64,
    /// The banks of shared memory. It starts as 32.
    pub banks: i64,
    /// The width of a bank. It starts as 4.
    pub bank_bytes: i64,
    /// The size and alignment of one transaction with global memory. It starts as 32, a sector.
    pub transaction_bytes: i64,
}

/// The worst bank conflict of a layout.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BankConflicts {
    /// The most different words that one bank must serve at once. 1 means that nothing conflicts.
    pub ways: i64,
    /// That bank.
    pub bank: i64,
    /// The first value of the access in which it happens.
    pub value: i64,
    /// The threads that meet there.
    pub threads: Vec<i64>,
}

/// The transactions with global memory that a layout causes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transactions {
    /// The most that one access of one subgroup needs.
    pub worst: i64,
    /// The sum over all accesses of all subgroups.
    pub total: i64,
    /// That sum, if the different bytes of each access were packed and aligned.
    pub ideal: i64,
}

/// The first offset of each thread's access, for the threads that are served together.
struct Request {
    first_thread: i64,
    value: i64,
    offsets: Vec<i64>,
}

impl Access {
    /// Scalar accesses to elements of this size.
    pub const fn new(element_bytes: i64) -> Self {
        Self { element_bytes, vector: 1, lanes: 32, banks: 32, bank_bytes: 4, transaction_bytes: 32 }
    }

    /// The same, with `vector` values in each access.
    pub const fn with_vector(self, vector: i64) -> Self {
        Self { vector, ..self }
    }

    /// The same, with `lanes` threads in a subgroup.
    pub const fn with_lanes(self, lanes: i64) -> Self {
        Self { lanes, ..self }
    }

    /// Counts the aligned blocks of global memory that each access of each subgroup touches.
    pub fn transactions(&self, layout: impl Into<SwizzledLayout>) -> Result<Transactions> {
        self.check()?;
        let mut found = Transactions { worst: 0, total: 0, ideal: 0 };
        for Request { offsets, .. } in self.requests(&layout.into(), self.lanes)? {
            let offsets = distinct(offsets);
            let count = distinct(
                offsets.iter().flat_map(|&offset| self.blocks(offset, self.transaction_bytes)),
            )
            .len() as i64;
            found.worst = found.worst.max(count);
            found.total += count;
            found.ideal += (offsets.len() as i64 * self.bytes() - 1) / self.transaction_bytes + 1;
        }
        Ok(found)
    }

    /// Finds the worst conflict in shared memory. Threads that access one word do not conflict. Accesses wider than
    /// a bank are served in phases of as many threads as fill the banks once, and only a phase can conflict.
    pub fn bank_conflicts(&self, layout: impl Into<SwizzledLayout>) -> Result<BankConflicts> {
        let mut worst = BankConflicts { ways: 1, bank: 0, value: 0, threads: Vec::new() };
        for Request { first_thread, value, offsets } in self.phases(&layout.into())? {
            let (ways, bank) = self.busiest_bank(&offsets, Swizzle::IDENTITY);
            if ways > worst.ways {
                let meets =
                    |offset| self.blocks(offset, self.bank_bytes).any(|word| self.bank_of_word(word) == bank);
                let threads = (first_thread..).zip(offsets).filter(|&(_, offset)| meets(offset));
                worst =
                    BankConflicts { ways, bank, value, threads: threads.map(|(thread, _)| thread).collect() };
            }
        }
        Ok(worst)
    }

    /// The bank that holds the first byte of an element.
    pub fn bank(&self, offset: i64) -> Result<i64> {
        self.check()?;
        Ok(self.bank_of_word(*self.blocks(offset, self.bank_bytes).start()))
    }

    /// The swizzle with the fewest ways of conflict over all these patterns of access to one buffer, and of those
    /// the one with the fewest bits. It is [`Swizzle::IDENTITY`] if no swizzle helps. It keeps each vector whole,
    /// and each offset in its row of banks, so a buffer must be a whole number of such rows, 128 bytes by default.
    pub fn find_swizzle(
        &self,
        patterns: impl IntoIterator<Item = impl Into<SwizzledLayout>>,
    ) -> Result<Swizzle> {
        self.check()?;
        let mut phases = Vec::new();
        for pattern in patterns {
            phases.extend(self.phases(&pattern.into())?.into_iter().map(|phase| phase.offsets));
        }
        let top = phases.iter().flatten().copied().max().unwrap_or(0).max(1);
        let ways = |swizzle, offsets: &Vec<i64>| self.busiest_bank(offsets, swizzle).0;
        let worst =
            |swizzle, phases: &[Vec<i64>]| phases.iter().map(|phase| ways(swizzle, phase)).max().unwrap_or(1);
        let mut best = (worst(Swizzle::IDENTITY, &phases), Swizzle::IDENTITY);

        // Only the bits that choose the bank are worth changing.
        let bank_bits = i64::from((self.banks * self.bank_bytes / self.element_bytes).max(1).ilog2());
        let (vector_bits, top_bit) = (i64::from(self.vector.trailing_zeros()), i64::from(top.ilog2()));
        let whole_vectors = self.vector.count_ones() == 1;
        for bits in (1..=bank_bits).filter(|_| whole_vectors) {
            for (base, shift) in
                (vector_bits..=bank_bits - bits).flat_map(|m| (bits..=top_bit - m).map(move |s| (m, s)))
            {
                let (true, Ok(swizzle)) = (best.0 > 1, Swizzle::new(bits, base, shift)) else { continue };
                match phases.iter().position(|phase| ways(swizzle, phase) >= best.0) {
                    // The phase that rules out one swizzle tends to rule out the next.
                    Some(no_better) => phases.swap(0, no_better),
                    None => best = (worst(swizzle, &phases), swizzle),
                }
            }
        }
        Ok(best.1)
    }

    fn check(&self) -> Result<()> {
        let parameters = [
            ("the size of an element", self.element_bytes),
            ("the length of a vector", self.vector),
            ("the size of one access", self.element_bytes.saturating_mul(self.vector)),
            ("the number of lanes", self.lanes),
            ("the number of banks", self.banks),
            ("the width of a bank", self.bank_bytes),
            ("the size of a transaction", self.transaction_bytes),
        ];
        match parameters.into_iter().find(|(_, value)| !(1..=MAX_PARAMETER).contains(value)) {
            Some((what, value)) => Err(LayoutError::invalid(what, value, "from 1 to 1024")),
            None => Ok(()),
        }
    }

    fn bytes(&self) -> i64 {
        self.element_bytes * self.vector
    }

    /// The aligned blocks of `block_bytes` that one thread's access touches.
    fn blocks(&self, offset: i64, block_bytes: i64) -> RangeInclusive<i128> {
        let first = i128::from(offset) * i128::from(self.element_bytes);
        first.div_euclid(block_bytes.into())
            ..=(first + i128::from(self.bytes()) - 1).div_euclid(block_bytes.into())
    }

    fn bank_of_word(&self, word: i128) -> i64 {
        word.rem_euclid(self.banks.into()) as i64
    }

    /// The most different words in one bank, and the first such bank.
    fn busiest_bank(&self, offsets: &[i64], swizzle: Swizzle) -> (i64, i64) {
        let words = offsets.iter().flat_map(|&offset| self.blocks(swizzle.apply(offset), self.bank_bytes));
        let words = distinct(words.map(|word| (self.bank_of_word(word), word)));
        let banks = words.chunk_by(|a, b| a.0 == b.0).rev().map(|bank| (bank.len() as i64, bank[0].0));
        banks.max_by_key(|&(ways, _)| ways).unwrap_or((1, 0))
    }

    fn phases(&self, layout: &SwizzledLayout) -> Result<Vec<Request>> {
        self.check()?;
        let fill_the_banks = self.banks * self.bank_bytes / self.bytes();
        self.requests(layout, if self.bytes() > self.bank_bytes { fill_the_banks.max(1) } else { self.lanes })
    }

    /// Every access, in groups of at most `together` threads of one subgroup.
    fn requests(&self, layout: &SwizzledLayout, together: i64) -> Result<Vec<Request>> {
        let size = layout.layout.size();
        if size > MAX_ENUMERATION {
            return Err(LayoutError::limit(
                "the size of a layout whose accesses are counted",
                MAX_ENUMERATION,
            ));
        }
        if size * self.element_bytes > MAX_BYTES {
            return Err(LayoutError::limit("the number of bytes whose accesses are counted", MAX_BYTES));
        }
        let threads = layout.layout.modes().next().map_or(1, |mode| mode.size());
        let (values, vector) = (size.checked_div(threads).unwrap_or(0), self.vector);
        let mut requests: Vec<Request> = Vec::new();
        for value in (0..values).step_by(vector as usize) {
            for thread in 0..threads {
                let at = |step| layout.at(thread + threads * (value + step));
                let first = at(0)?;
                let follows = |step| at(step).is_ok_and(|offset| Some(offset) == first.checked_add(step));
                if first % vector != 0 || value + vector > values || !(1..vector).all(follows) {
                    return Err(LayoutError::NotAVector { thread, value, vector });
                }
                match requests.last_mut() {
                    Some(request) if thread % self.lanes % together != 0 => request.offsets.push(first),
                    _ => requests.push(Request { first_thread: thread, value, offsets: alloc::vec![first] }),
                }
            }
        }
        Ok(requests)
    }
}

fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort_unstable();
    items.dedup();
    items
}
