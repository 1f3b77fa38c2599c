//! The schedules of a kernel and of its statements.

use cosize_layout::{Layout, Leaf};

use super::*;

impl Schedule {
    /// This many threads along `dim`, side by side, with a step in each of `rounds`.
    pub(crate) fn in_rounds(dim: Id<Dim>, threads: u32, rounds: u32) -> Self {
        let leaves = [Leaf::new(threads.into(), 1), Leaf::new(rounds.into(), threads.into())];
        let layout = Layout::from_leaves(leaves).expect("a tile is small");
        Self { tile: vec![(dim, threads * rounds)], threads: layout, location: Location::default() }
    }

    /// The tile's extent on `dim`.
    pub fn extent(&self, dim: Id<Dim>) -> u32 {
        self.tile.iter().find(|(own, _)| *own == dim).map_or(1, |&(_, extent)| extent)
    }

    /// The threads of a checked schedule.
    pub(crate) fn thread_count(&self) -> u32 {
        self.threads.modes().next().map_or(1, |threads| threads.size() as u32)
    }

    /// The same with one more dim, which each thread holds whole. `None` if that is no thread-value layout.
    pub fn with_whole(&self, dim: Id<Dim>, extent: u32) -> Option<Self> {
        let size = self.tile.iter().try_fold(1_i64, |size, &(_, own)| size.checked_mul(own.into()))?;
        let [threads, values] = self.threads.modes().collect::<Vec<_>>().try_into().ok()?;
        let values = values.leaves().iter().copied().filter(|leaf| leaf.extent != 1);
        let values = Layout::from_leaves(values.chain([Leaf::new(extent.into(), size)])).ok()?;
        let tile = [&self.tile[..], &[(dim, extent)]].concat();
        Some(Self { tile, threads: Layout::from_modes([threads, values]).ok()?, location: self.location })
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.tile, &self.threads) == (&other.tile, &other.threads)
    }
}

impl Statement {
    /// Its own schedule, if it has one.
    pub fn schedule(&self) -> Option<&Schedule> {
        match self {
            Self::Reduce { schedule, .. }
            | Self::Store { schedule, .. }
            | Self::Scan(Scan { schedule, .. })
            | Self::Iterate(Iteration { schedule, .. })
            | Self::Merge(Merge { schedule, .. }) => schedule.as_ref(),
            Self::Copy(copy) => Some(&copy.schedule),
            _ => None,
        }
    }

    /// Gives it a schedule of its own, or the kernel's, unless it is a copy or is of a kind that has none.
    pub fn reschedule(&mut self, own: Option<&Schedule>) {
        if let Self::Reduce { schedule, .. }
        | Self::Store { schedule, .. }
        | Self::Scan(Scan { schedule, .. })
        | Self::Iterate(Iteration { schedule, .. })
        | Self::Merge(Merge { schedule, .. }) = self
        {
            *schedule = own.cloned();
        }
    }
}

/// The different schedules in a kernel, numbered. The kernel's own is the first.
pub struct Schedules<'k>(Vec<&'k Schedule>);

impl<'k> Schedules<'k> {
    /// Those of `kernel`.
    pub fn of(kernel: &'k Kernel) -> Self {
        let mut all = Vec::from_iter(&kernel.schedule);
        walk(&kernel.body, &mut |statement, _| {
            all.extend(statement.schedule().filter(|own| !all.iter().any(|known| known.is_like(own))));
        });
        Self(all)
    }

    /// In order.
    pub fn all(&self) -> &[&'k Schedule] {
        &self.0
    }

    /// That of the schedule which `statement` runs under.
    pub fn number(&self, statement: &Statement) -> usize {
        let position = |own| self.0.iter().position(|known| known.is_like(own));
        statement.schedule().map_or(0, |own| position(own).expect("the statement is of this kernel"))
    }
}

impl Kernel {
    /// Whether any statement has a schedule of its own, as a copy has.
    pub(crate) fn has_own_schedules(&self) -> bool {
        self.has(|statement| statement.schedule().is_some())
    }

    /// Whether a statement anywhere passes the `test`.
    pub(crate) fn has(&self, test: impl Fn(&Statement) -> bool) -> bool {
        let mut found = false;
        walk(&self.body, &mut |statement, _| found |= test(statement));
        found
    }

    /// Whether a product stages its operands.
    pub(crate) fn stages_operands(&self) -> bool {
        self.has(Statement::stages_operands)
    }

    /// Drops every schedule, and with them the copies.
    pub(crate) fn unschedule(&mut self) {
        let mut body = std::mem::take(&mut self.body);
        self.unschedule_block(&mut body);
        (self.body, self.schedule) = (body, None);
    }

    fn unschedule_block(&mut self, body: &mut Vec<Statement>) {
        for copy in body.extract_if(.., |statement| matches!(statement, Statement::Copy(_))) {
            for (result, value) in copy.results().iter().zip(copy.operands()) {
                self.values[*result].op = Op::Cast(value);
            }
        }
        for statement in body {
            statement.reschedule(None);
            statement.blocks_mut().into_iter().for_each(|block| self.unschedule_block(block));
        }
    }

    /// What a pass needs to run nothing but `sequence` of the reduction that ends `block`: the copies that feed it, the
    /// reduction, and the `stores` of its results, which have its schedule.
    pub(crate) fn reduction_alone(
        &mut self,
        block: &[Statement],
        sequence: Sequence,
        stores: impl FnOnce(&mut Self, &[Id<Value>]) -> Vec<Statement>,
    ) -> Vec<Statement> {
        let [earlier @ .., fold @ (Statement::Reduce { monoid, .. } | Statement::Scan(Scan { monoid, .. }))] =
            block
        else {
            unreachable!("the caller found a reduction or a scan")
        };
        let (reduction, results) = self.reduction(*monoid, sequence);
        let mut body = [vec![reduction], stores(self, &results)].concat();
        body.iter_mut().for_each(|statement| statement.reschedule(fold.schedule()));
        for copy in earlier.iter().rev().filter(|own| matches!(own, Statement::Copy(_))) {
            if self.used_by(&body).iter().any(|value| copy.results().contains(value)) {
                body.insert(0, copy.clone());
            }
        }
        body
    }
}
