//! Bringing elements and their errors back to the host. A sparse view is packed by an op first, so this is above `ops`.

#[cfg(feature = "ndarray")]
mod arrays;
mod display;
mod pieces;

use crate::device::{Drive, Effect, Verdict};
use crate::element::Item;
use crate::error::{Error, Result, require};
use crate::faults::Event;
use crate::storage::{Memory, host_zeros};
use crate::tensor::Tensor;

impl<T: Item> Tensor<T> {
    /// Waits for the launches so far, and gives the elements in row-major order.
    ///
    /// It fails if a launch that they came from, however indirectly, met an index out of range or was refused.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.any.owner.may_block("to_vec", "to_vec_async")?;
        pollster::block_on(self.read(Drive::Blocking))
    }

    /// [`Tensor::to_vec`] without blocking, under any executor.
    pub async fn to_vec_async(&self) -> Result<Vec<T>> {
        self.read(Drive::Background).await
    }

    async fn read(&self, drive: Drive) -> Result<Vec<T>> {
        let mut stored = host_zeros(self.any.layout.size() as u64)?;
        self.any.plain()?.read(bytemuck::cast_slice_mut(&mut stored), drive).await?;
        Ok(T::from_stored(stored))
    }

    /// Reads back the only element.
    pub fn item(&self) -> Result<T> {
        self.any.owner.may_block("item", "item_async")?;
        pollster::block_on(self.only(Drive::Blocking))
    }

    /// [`Tensor::item`] without blocking, under any executor.
    pub async fn item_async(&self) -> Result<T> {
        self.only(Drive::Background).await
    }

    async fn only(&self, drive: Drive) -> Result<T> {
        require!(self.len() == 1, "item", "shape {:?} has {} elements, not one", self.shape(), self.len());
        Ok(self.read(drive).await?[0])
    }

    /// Waits for the launches so far, and gives the error that [`Tensor::to_vec`] would. It reads no element back.
    pub fn check(&self) -> Result<()> {
        self.any.owner.may_block("check", "check_async")?;
        pollster::block_on(self.ask(Drive::Blocking))
    }

    /// [`Tensor::check`] without blocking, under any executor.
    pub async fn check_async(&self) -> Result<()> {
        self.ask(Drive::Background).await
    }

    async fn ask(&self, drive: Drive) -> Result<()> {
        match (&self.any.storage.memory, &self.any.owner.queue) {
            _ if self.is_empty() => Ok(()),
            (Memory::Absent, _) => Err(Error::NotComputed),
            (_, Some(queue)) => {
                let answer = queue.ask(self.any.plain()?.question(), drive).await;
                self.any.storage.check_made().and(answer)
            }
            (_, None) => self.any.storage.tracker.check(&self.any.plain()?.region()),
        }
    }

    /// Forgets the errors that the launches so far leave in these elements, as when you have rewritten them with
    /// work of your own. It submits those launches, and does not wait.
    pub fn clear_error(&mut self) -> Result<()> {
        if self.any.storage.is_frozen() {
            return Err(Error::ReadOnly { what: "the tensor of `clear_error`".into() });
        }
        let event = Event::Clear(self.any.storage.tracker.clone(), Box::new(self.any.plain()?.region()));
        match &self.any.owner.queue {
            Some(queue) => {
                queue.note(event);
                // Left in its batch, it would also forget the errors of a recording that is submitted later.
                queue.flush()
            }
            None => event.apply(Verdict::Ran(None)),
        }
    }
}
