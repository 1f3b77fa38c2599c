//! A browser answers later. Natively wgpu answers at once, and nothing is kept.

use crate::error::Result;

/// Whether this is built for a browser, where nothing may block.
pub(crate) const IN_BROWSER: bool = cfg!(target_family = "wasm");

cfg_if::cfg_if! {
    if #[cfg(target_family = "wasm")] {
        use std::sync::{Arc, Mutex, OnceLock};

        use super::wait::Outcome;
        use crate::error::Error;
        use crate::lock;

        /// The first error in making or filling an object, once the browser has told of it.
        #[derive(Clone, Default)]
        pub(crate) struct LateError(Arc<OnceLock<Error>>);

        impl LateError {
            pub fn check(&self) -> Result<()> {
                self.0.get().cloned().map_or(Ok(()), Err)
            }

            pub(super) fn set(&self, error: Error) {
                self.0.get_or_init(|| error);
            }
        }

        /// Takes a browser's answers in the order of the questions, which its promises need not keep.
        /// So when the report of a batch is taken, the error of everything that the batch used is known.
        #[derive(Default)]
        pub(super) struct Answers {
            last: Mutex<Option<Arc<Outcome>>>,
        }

        impl Answers {
            /// Runs `task` when all earlier ones have ended.
            pub fn push(&self, task: impl Future<Output = ()> + 'static) {
                let own = Arc::new(Outcome::default());
                let (done, before) = (own.signal(), lock(&self.last).replace(own));
                wasm_bindgen_futures::spawn_local(async move {
                    if let Some(before) = before {
                        let _ = before.wait().await;
                    }
                    task.await;
                    drop(done);
                });
            }
        }
    } else {
        #[derive(Clone, Default)]
        pub(crate) struct LateError(());

        impl LateError {
            pub fn check(&self) -> Result<()> {
                Ok(())
            }
        }
    }
}
