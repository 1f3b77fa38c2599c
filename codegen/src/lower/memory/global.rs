//! Loads and stores: vectors, pages, and who writes.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::address::Place;
use crate::arena::Id;
use crate::dtype::Dtype;
use crate::lane::{Array, At, Moment, Reg, Uniform};
use crate::lower::{Lowering, Number, Point};
use crate::scalar::Binary;
use crate::tile::{Access, Loop, LoopSet, Op, Param, Role, Statement, Subscript, Value};

/// Loads, each with what it reads.
pub type Loads<'a> = Vec<(Id<Value>, &'a Access)>;

impl<'a> Lowering<'a> {
    /// The loop whose own coordinate takes an access along its vectors, if there is one.
    fn vector_loop(&self, access: &Access) -> Option<Id<Loop>> {
        let class = self.class(access.param);
        (class.width > 1 && self.placement(access).is_none())
            .then(|| self.kernel.subscript_loop(access, class.vector_mode))
            .flatten()
    }

    /// The points of the vector that `point` is in, and its own position among them.
    pub fn vector(&self, access: &Access, point: Point) -> (Vec<Point>, usize) {
        let Some(over) = self.vector_loop(access) else { return (vec![point], 0) };
        let (slot, width) = (self.slot(point, self.kernel.loops[over].dim), self.class(access.param).width);
        let first = slot - slot % width;
        ((first..first + width).map(|slot| self.moved(point, over, slot)).collect(), (slot - first) as usize)
    }

    /// The words that hold the vector which begins at `first`, which is at `place`.
    pub fn request(&mut self, access: &Access, first: Point, place: &Place<'a>) -> Vec<Reg<'a>> {
        if let Some(arrived) = self.arrived.iter().find(|own| own.point == first && own.access == access) {
            return arrived.words.clone();
        }
        let (width, address) = (self.class(access.param).width, place.address);
        let start = if place.lane.is_some() {
            address
        } else {
            address.binary(Binary::And, address.like(-i128::from(width)))
        };
        let mut mask = self.is_within(self.subscript_loops(access), first) & place.in_range;
        if self.slides(access) {
            // Its vectors serve other points too, so whether they are read depends on their addresses alone.
            if mask.known() != Some(true.into()) {
                let name = || format!("{}_length", self.kernel.params[access.param].name);
                mask = start.reg().lt(self.builder.uniform(Uniform::Length(access.param), name));
            }
        } else if !self.kernel.params[access.param].role.is_writable() && !self.guard_splits_vector(access) {
            // A guard saves traffic, but one vector has one mask, and an in-place update must find its earlier load.
            mask = mask & self.guard(access, first);
        }
        self.read(access.param, start, mask, Moment::Launch)
    }

    /// Whether `access` is a window that the loops move over memory which nothing writes, in one page.
    fn slides(&self, access: &Access) -> bool {
        let (kernel, binding) =
            (self.kernel, self.class(access.param).binding.map(|own| &self.spec.bindings[own]));
        let is_coordinate = |factor: &Id<Value>| matches!(kernel.values[*factor].op, Op::Coordinate(_));
        // The steps that a thread takes one at a time share no vectors.
        let is_tiled = |factor: &Id<Value>| matches!(kernel.values[*factor].op, Op::Coordinate(over) if !self.turning.contains_key(&over));
        let factors = |subscript: &Subscript| {
            self.polynomials[&subscript.value].varying().iter().flat_map(|term| term.factors.iter())
        };
        binding.is_some_and(|binding| !binding.writable && binding.pages == 1)
            && access.subscripts.iter().any(|own| own.reports && factors(own).any(is_tiled))
            && access
                .subscripts
                .iter()
                .flat_map(factors)
                .all(|own| is_coordinate(own) || self.dependencies.of(*own).is_empty())
    }

    fn guard_splits_vector(&self, access: &Access) -> bool {
        let (class, loops) = (self.class(access.param), self.dependencies.of_all(access.guard));
        let mut inner = class.modes.iter().zip(&access.subscripts).filter(|(leaves, _)| {
            leaves[0].stride.is_some_and(|stride| stride % i64::from(class.width) != 0)
        });
        inner.any(|(_, subscript)| {
            self.dependencies.of(subscript.value).iter().any(|over| loops.contains(over))
        })
    }

    /// The stored element at `point`, and whether its subscripts are in range. Where they are not, it is unspecified,
    /// unless the access `zeroes` it: then it is 0 there, and where its guard is false.
    fn fetch(&mut self, access: &Access, point: Point, zeroes: bool) -> (Number<'a>, Reg<'a>) {
        let (points, position) = self.vector(access, point);
        let place = self.place_of(access, points[0]);
        let mut words = self.request(access, points[0], &place);
        if let Some(shift) = self.shift_in_word(access.param, place.address) {
            words[0] = words[0].word() >> shift;
        }
        // A subscript may still have to report under this point's own guard.
        let in_range =
            if access.guard.is_some() { self.place_of(access, point).in_range } else { place.in_range };
        let is_kept = if zeroes { self.guard(access, point) & in_range } else { self.builder.constant(true) };
        let element = match place.lane {
            // The elements of one word mostly agree, so one select serves them all.
            Some(lane) if self.kernel.stored(access.param).size() < 4 => {
                let words = Vec::from_iter(words.iter().map(|word| word.or_else(is_kept, 0)));
                return (self.unpack(access.param, &words, position + lane as usize), in_range);
            }
            Some(lane) => self.unpack(access.param, &words, position + lane as usize),
            None => self.pick(access.param, &words, place.address),
        };
        (element.or_else(is_kept, element.like(0)), in_range)
    }

    /// The element at `address`, from the `words` of its vector.
    fn pick(&self, param: Id<Param>, words: &[Reg<'a>], address: Number<'a>) -> Number<'a> {
        let (dtype, width) = (self.kernel.stored(param), self.class(param).width);
        let (lane, per_word) = (address.cast(Dtype::U32).reg() % width, (32 / dtype.bits()).max(1));
        let groups = words.chunks(words.len() / (width / per_word) as usize);
        let chosen = groups.map(<[_]>::to_vec).zip(0_u32..).reduce(|(chosen, _), (group, number)| {
            let is_here = (lane / per_word).equals(number);
            (group.into_iter().zip(chosen).map(|(own, other)| own.or_else(is_here, other)).collect(), number)
        });
        let mut words = chosen.expect("a vector has words").0;
        if per_word > 1 {
            words[0] = words[0].word() >> (lane % per_word * dtype.bits());
        }
        self.unpack(param, &words, 0)
    }

    /// The loads under `roots` that vary with all of `loops`: those that wait for no other such load, and the rest.
    pub fn loads_by_wait(
        &self,
        roots: impl IntoIterator<Item = Id<Value>>,
        loops: LoopSet,
    ) -> [Loads<'a>; 2] {
        let kernel = self.kernel;
        let as_load = |value: Id<Value>| match &kernel.values[value].op {
            Op::Load(access) if loops.without(self.dependencies.of(value)).is_empty() => {
                Some((value, access))
            }
            _ => None,
        };
        let waits =
            |access: &Access| kernel.closure(access.operands()).into_iter().any(|own| as_load(own).is_some());
        kernel.closure(roots).into_iter().filter_map(as_load).partition(|(_, access)| !waits(access)).into()
    }

    /// Sends off the loads under `roots` that wait for no other, and uses none of them.
    pub fn start_loads(&mut self, roots: impl IntoIterator<Item = Id<Value>>) {
        let [first, _] = self.loads_by_wait(roots, LoopSet::default());
        for (value, access) in first {
            self.points(self.dependencies.of(value))
                .into_iter()
                .for_each(|point| _ = self.fetch(access, point, false));
        }
    }

    pub fn load(&mut self, access: &Access, point: Point) -> Number<'a> {
        let Role::Index { into, policy, .. } = self.kernel.params[access.param].role else {
            return self.fetch(access, point, true).0;
        };
        let (element, in_range) = self.fetch(access, point, false);
        let was_read = self.happens(access, point) & in_range;
        self.resolve(element, was_read, access.param, into, policy).into()
    }

    /// Whether other threads may still have to read what a store inside `enclosing` overwrites.
    pub fn store_waits(&self, access: &Access, enclosing: LoopSet) -> bool {
        self.sharing(enclosing).next().is_some() && self.is_loaded(access.param)
    }

    fn is_loaded(&self, param: Id<Param>) -> bool {
        let loads = |value: &Id<Value>| matches!(&self.kernel.values[*value].op, Op::Load(load) if load.param == param);
        self.kernel.params[param].role == Role::InOut
            && self.kernel.used_by(&self.kernel.body).iter().any(loads)
    }

    /// Carries out `stores`, which are to one tensor. Of two to one element, the later wins.
    pub fn store(&mut self, stores: impl Iterator<Item = &'a Statement>) {
        let stores = stores.filter_map(|statement| match statement {
            Statement::Store { access, value, location, .. } => Some((access, *value, location.line)),
            _ => None,
        });
        let stores: Vec<_> = stores.collect();
        self.prepare(stores.iter().flat_map(|&(access, value, _)| access.operands().chain([value])));
        let (enclosing, (first, ..)) = (self.running(), stores[0]);
        let (points, param) = (self.points(enclosing), first.param);
        if self.is_loaded(param) {
            // Loads want the old contents, and one may first be needed after these stores.
            for (access, ..) in &stores {
                points.iter().for_each(|&point| _ = self.fetch(access, point, false));
            }
        }
        if self.store_waits(first, enclosing) {
            self.builder.storage_barrier();
        }
        let (mut vectors, mut numbers) = (Vec::new(), FxHashMap::default());
        let may_meet = self.kernel.stores_in_turn(param);
        for &(access, value, line) in &stores {
            self.builder.at_line(line);
            let (before, mut reached) = (vectors.len(), Vec::new());
            for &point in &points {
                let (along, position) = self.vector(access, point);
                let Place { address, lane, .. } = self.place_of(access, along[0]);
                let (value, happens) = (self.value(value, point), self.writes(access, point));
                let key: SmallVec<[_; 2]> = address.registers().map(Reg::id).collect();
                let number = *numbers.entry(key).or_insert_with(|| {
                    vectors.push((address, line, vec![None; self.class(param).width as usize]));
                    vectors.len() - 1
                });
                let element =
                    &mut vectors[number].2[position + lane.expect("a stored lane is known") as usize];
                *element = Some(
                    element
                        .map_or((value, happens), |(old, was)| (value.or_else(happens, old), was | happens)),
                );
                reached.push(number);
            }
            // Addresses that look different may be equal, so no later store joins a vector that is written before these.
            if may_meet && vectors.len() > before {
                numbers.retain(|_, number| reached.contains(number));
            }
        }
        for (address, line, lanes) in vectors {
            let absent = (
                lanes.iter().flatten().next().expect("a vector has a store").0,
                self.builder.constant(false),
            );
            self.builder.at_line(line);
            self.write(param, address, &lanes.iter().map(|lane| lane.unwrap_or(absent)).collect::<Vec<_>>());
        }
    }

    /// Whether this thread carries out a write at `point`.
    pub fn writes(&mut self, access: &Access, point: Point) -> Reg<'a> {
        self.elected(self.running())
            & self.mask(self.running(), point)
            & self.guard(access, point)
            & self.place_of(access, point).in_range
    }

    /// An element of a u32 tensor that has no vectors. Where `mask` is false it is unspecified.
    pub fn read_at(&self, param: Id<Param>, positions: &[Reg<'a>], mask: Reg<'a>) -> Reg<'a> {
        self.read_words(param, positions, mask)[0]
    }

    /// The vector of a u32 tensor that begins at `positions`.
    pub fn read_words(&self, param: Id<Param>, positions: &[Reg<'a>], mask: Reg<'a>) -> Vec<Reg<'a>> {
        self.read(param, self.address(param, positions.iter().map(|&own| own.into())), mask, Moment::Launch)
    }

    /// Stores the vector that begins at `positions`, whole.
    pub fn write_at(&self, param: Id<Param>, positions: &[Reg<'a>], mask: Reg<'a>, values: &[Number<'a>]) {
        let elements: Vec<_> = values.iter().map(|&value| (value, mask)).collect();
        self.write(param, self.address(param, positions.iter().map(|&own| own.into())), &elements);
    }

    /// Where an element of a u32 matrix is, for atomics.
    pub fn word_at(&self, param: Id<Param>, positions: [Reg<'a>; 2]) -> (Id<Array>, At<'a>) {
        let (array, at, _) = self.locate(param, self.address(param, positions.map(Into::into)));
        (array, at)
    }

    /// The array of a tensor, the position in it of the element at `address`, and how many indices one access covers.
    pub fn locate(&self, param: Id<Param>, address: Number<'a>) -> (Id<Array>, At<'a>, u32) {
        let binding = self.class(param).binding.expect("only a stored tensor is located");
        let array = self.arrays[binding];
        let (size, unit) = (self.kernel.stored(param).bits(), 8 * self.builder.element(array).bytes());
        let mut at = At::from(address.cast(Dtype::U32).reg());
        if self.spec.bindings[binding].pages > 1 {
            let per_page = self.kernel.stored(param).count_in(self.target.page_bytes()) as u32;
            let page = address.binary(Binary::Shr, self.builder.constant(per_page.ilog2()).into());
            at = At { page: page.cast(Dtype::U32).reg(), index: at.index % per_page };
        }
        let index = if unit >= size { at.index / (unit / size) } else { at.index * (size / unit) };
        (array, At { index, ..at }, (size * self.class(param).width).div_ceil(unit))
    }

    /// The words, or f64s, of one access.
    fn read(&self, param: Id<Param>, address: Number<'a>, mask: Reg<'a>, moment: Moment) -> Vec<Reg<'a>> {
        if self.class(param).binding.is_none() {
            return vec![address.reg()];
        }
        let (array, index, count) = self.locate(param, address);
        (0..count).flat_map(|next| self.builder.load_lanes(array, index.next(next), mask, moment)).collect()
    }

    fn unpack(&self, param: Id<Param>, words: &[Reg<'a>], position: usize) -> Number<'a> {
        match self.kernel.stored(param) {
            Dtype::F64 => words[position].into(),
            dtype => {
                let bit = position as u32 * dtype.bits();
                let word = bit as usize / 32;
                Number::from_stored(
                    dtype,
                    words[word].word() >> (bit % 32),
                    words.get(word + 1).map(|high| high.word()),
                )
            }
        }
    }

    /// Writes one access: each of `elements` where its mask holds.
    fn write(&self, param: Id<Param>, address: Number<'a>, elements: &[(Number<'a>, Reg<'a>)]) {
        let (builder, bits) = (self.builder, self.kernel.stored(param).bits());
        let (array, index, _) = self.locate(param, address);
        let put = |values: Vec<Number<'a>>| {
            let (element, stored) =
                (builder.element(array), values.into_iter().flat_map(Number::stored).collect::<Vec<_>>());
            let words = stored.chunks((32 / bits).max(1) as usize).map(|parts| {
                let shifted =
                    parts.iter().zip(0..).skip(1).map(|(&part, position)| part << (position * bits));
                shifted.fold(parts[0], |word, part| word | part).bitcast(element.dtype)
            });
            for (lanes, next) in words.collect::<Vec<_>>().chunks(element.lanes as usize).zip(0_u32..) {
                builder.store(array, index.next(next), lanes);
            }
        };

        if let Some(shift) = self.shift_in_word(param, address) {
            return self.write_narrow(param, (address, shift), elements[0]);
        }
        let first = elements[0].1;
        let masks = elements.iter().map(|&(_, mask)| mask);
        let (all, any) = masks.fold((first, first), |(all, any), mask| (all & mask, any | mask));
        builder.when(all, || put(elements.iter().map(|&(value, _)| value).collect()));
        if all != any {
            // No other thread touches this vector, so its other lanes can be written back as they are.
            builder.when(any & !all, || {
                let words = self.read(param, address, builder.constant(true), Moment::Now);
                let lanes = elements.iter().enumerate();
                put(lanes
                    .map(|(position, &(value, mask))| {
                        value.or_else(mask, self.unpack(param, &words, position))
                    })
                    .collect());
            });
        }
    }
}
