//! Turning wgpu's errors into values.

use std::fmt::Display;

use super::{Device, LateError};
use crate::error::{Error, Result};

/// A scope for each kind of error. Scopes end in reverse order, as these do in a panic too.
struct Scopes([wgpu::ErrorScopeGuard; 3]);

impl Scopes {
    fn open(device: &wgpu::Device) -> Self {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let mut scopes = [Validation, Internal, OutOfMemory].map(|filter| device.push_error_scope(filter));
        scopes.reverse();
        Self(scopes)
    }

    /// Ends them now. The future gives their first error.
    fn close(self) -> impl Future<Output = Option<wgpu::Error>> {
        let [memory, internal, validation] = self.0.map(wgpu::ErrorScopeGuard::pop);
        async { memory.await.or(internal.await).or(validation.await) }
    }
}

fn describe(error: wgpu::Error, doing: impl Display) -> Error {
    match error {
        wgpu::Error::OutOfMemory { .. } => Error::OutOfMemory { doing: doing.to_string() },
        error => Error::Wgpu { doing: doing.to_string(), message: error.to_string() },
    }
}

/// Runs `calls`, and gives wgpu's first error in them too, if that is known at once.
pub(super) fn scoped<T>(
    device: &wgpu::Device,
    doing: impl Display,
    calls: impl FnOnce() -> T,
) -> (T, Result<()>) {
    use std::task::{Context, Poll, Waker};
    let scopes = Scopes::open(device);
    let value = calls();
    match std::pin::pin!(scopes.close()).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Some(error)) => (value, Err(describe(error, doing))),
        _ => (value, Ok(())),
    }
}

impl Device {
    /// Runs `calls`, and gives wgpu's first error in them too. In a browser that comes later, and goes to `late`.
    #[cfg(not(target_family = "wasm"))]
    pub(super) fn scoped<T>(
        &self,
        _late: &LateError,
        doing: impl Display,
        calls: impl FnOnce() -> T,
    ) -> (T, Result<()>) {
        scoped(&self.raw, doing, calls)
    }

    #[cfg(target_family = "wasm")]
    pub(super) fn scoped<T>(
        &self,
        late: &LateError,
        doing: impl Display,
        calls: impl FnOnce() -> T,
    ) -> (T, Result<()>) {
        let scopes = Scopes::open(&self.raw);
        let value = calls();
        let (error, late, doing) = (scopes.close(), late.clone(), doing.to_string());
        self.answers
            .push(async move { error.await.into_iter().for_each(|error| late.set(describe(error, &doing))) });
        (value, Ok(()))
    }

    /// Like [`Self::scoped`], and fails on a lost device.
    pub(super) fn guarded<T>(
        &self,
        late: &LateError,
        doing: impl Display,
        calls: impl FnOnce() -> T,
    ) -> Result<T> {
        self.check_alive()?;
        let (value, result) = self.scoped(late, doing, calls);
        result.map_err(|error| self.diagnose(error))?;
        self.check_alive().map(|()| value)
    }
}
