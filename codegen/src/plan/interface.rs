//! What a shader tells of itself: the names of what it is handed, and what it uses of a workgroup.

use super::Shader;
use crate::lane::{Instruction, Space};

impl Shader {
    /// What each binding of group 0 holds. The pages of one tensor have one name.
    pub fn binding_names(&self) -> impl Iterator<Item = &str> {
        let arrays = self.program.arrays.iter().map(|(_, array)| array);
        arrays
            .filter(|array| matches!(array.space, Space::Storage { .. }))
            .flat_map(|array| std::iter::repeat_n(array.name.as_str(), array.pages() as usize))
    }

    /// The name of each field of the uniform buffer.
    pub fn uniform_names(&self) -> impl Iterator<Item = &str> {
        self.program.uniforms.iter().map(|(_, name)| name.as_str())
    }

    /// For each binding: its name, the bytes that one access moves, and whether accesses are atomic.
    pub fn accesses(&self) -> impl Iterator<Item = (&str, u32, bool)> {
        let arrays = self.program.arrays.iter().map(|(_, array)| array);
        arrays
            .filter(|array| matches!(array.space, Space::Storage { .. }))
            .map(|array| (array.name.as_str(), array.element.bytes(), array.element.atomic))
    }

    /// The size of a workgroup.
    pub fn threads(&self) -> u32 {
        self.program.threads
    }

    /// The memory that a workgroup shares.
    pub fn shared_bytes(&self) -> u64 {
        self.program.shared_bytes()
    }

    /// The barriers in its code. One in a loop counts once.
    pub fn barriers(&self) -> usize {
        let mut count = 0;
        self.program.visit(|step| count += usize::from(matches!(step, Instruction::Barrier { .. })));
        count
    }
}
