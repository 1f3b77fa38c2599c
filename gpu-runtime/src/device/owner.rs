//! Freeing buffers in a browser, where a dropped one lives until it is collected. Natively wgpu frees it.

#[cfg(target_family = "wasm")]
use std::sync::{Arc, Mutex};

/// Destroys buffers when its last clone is dropped. A batch that uses them holds a clone until it is submitted.
#[derive(Clone, Default)]
pub(crate) struct Owner {
    #[cfg(target_family = "wasm")]
    buffers: Arc<Owned>,
}

#[cfg(target_family = "wasm")]
#[derive(Default)]
struct Owned(Mutex<Vec<wgpu::Buffer>>);

#[cfg(target_family = "wasm")]
impl Drop for Owned {
    fn drop(&mut self) {
        crate::lock(&self.0).iter().for_each(wgpu::Buffer::destroy);
    }
}

impl Owner {
    #[cfg_attr(not(target_family = "wasm"), expect(unused_variables))]
    pub(super) fn of<'a>(buffers: impl IntoIterator<Item = &'a wgpu::Buffer>) -> Self {
        Self {
            #[cfg(target_family = "wasm")]
            buffers: Arc::new(Owned(Mutex::new(buffers.into_iter().cloned().collect()))),
        }
    }

    /// Leaves the buffers to the collector, because a user may keep them.
    pub fn give_up(&self) {
        #[cfg(target_family = "wasm")]
        crate::lock(&self.buffers.0).clear();
    }
}
