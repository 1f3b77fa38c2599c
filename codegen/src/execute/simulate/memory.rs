//! Words of memory that remember who touched them.

/// A thread's access.
#[derive(Clone, Copy)]
pub struct Visit {
    pub workgroup: u32,
    pub thread: u32,
    /// How many barriers for this memory the workgroup has passed.
    pub phase: u32,
    pub atomic: bool,
    pub line: u32,
}

/// Stands for the number of a workgroup or thread when there were several.
const SEVERAL: u32 = u32::MAX;

impl Visit {
    fn races_with(self, earlier: Self) -> bool {
        let is_ordered = self.workgroup == earlier.workgroup
            && (self.thread == earlier.thread || self.phase > earlier.phase);
        !(is_ordered || (self.atomic && earlier.atomic))
    }

    /// One visit that races with all that either does.
    fn after(self, earlier: Option<Self>) -> Self {
        match earlier {
            Some(earlier) if earlier.workgroup != self.workgroup => {
                Self { workgroup: SEVERAL, atomic: self.atomic && earlier.atomic, ..self }
            }
            Some(earlier) if earlier.phase == self.phase && earlier.thread != self.thread => {
                Self { thread: SEVERAL, atomic: self.atomic && earlier.atomic, ..self }
            }
            _ => self,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Word {
    pub bits: u32,
    /// The bits that nothing has written.
    pub unknown: u32,
}

#[derive(Clone, Copy)]
struct Cell {
    word: Word,
    read: Option<Visit>,
    written: Option<Visit>,
}

pub struct Memory {
    cells: Vec<Cell>,
    /// Whether it is the caller's, so that whatever is stored in it counts as used.
    pub is_visible: bool,
}

/// The line of the access that another raced with.
pub struct Raced(pub u32);

impl Memory {
    pub fn holding(bytes: &[u8]) -> Self {
        let words =
            bytes.as_chunks().0.iter().map(|&word| Word { bits: u32::from_le_bytes(word), unknown: 0 });
        Self { cells: words.map(|word| Cell { word, read: None, written: None }).collect(), is_visible: true }
    }

    pub fn unwritten(words: usize) -> Self {
        let word = Word { bits: 0, unknown: u32::MAX };
        Self { cells: vec![Cell { word, read: None, written: None }; words], is_visible: false }
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn words(&self) -> impl Iterator<Item = u32> {
        self.cells.iter().map(|cell| cell.word.bits)
    }

    /// A new dispatch comes after every earlier access.
    pub fn forget_accesses(&mut self) {
        self.cells.iter_mut().for_each(|cell| (cell.read, cell.written) = (None, None));
    }

    pub fn read(&mut self, index: usize, visit: Visit) -> Result<Word, Raced> {
        let cell = &mut self.cells[index];
        check(visit, [cell.written])?;
        cell.read = Some(visit.after(cell.read));
        Ok(cell.word)
    }

    pub fn write(&mut self, index: usize, word: Word, visit: Visit) -> Result<(), Raced> {
        let cell = &mut self.cells[index];
        check(visit, [cell.written, cell.read])?;
        (cell.word, cell.written) = (word, Some(visit.after(cell.written)));
        Ok(())
    }
}

fn check(visit: Visit, earlier: impl IntoIterator<Item = Option<Visit>>) -> Result<(), Raced> {
    earlier
        .into_iter()
        .flatten()
        .find(|&earlier| visit.races_with(earlier))
        .map_or(Ok(()), |earlier| Err(Raced(earlier.line)))
}
