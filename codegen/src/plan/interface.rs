//! The names that a shader gives to what it is handed, for a host that is told them.

use super::Shader;
use crate::lane::Space;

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
}
