//! The order in which batches ran, which is the order in which their effects are applied.
//!
//! A user submits a recording at any time or never, and wgpu's callbacks come on any thread. So the device keeps the
//! order: each batch reports the serial number of the one that ran before it, and the host follows that chain.
//!
//! A *silent* batch has nothing to report, and comes when all before it have been applied. It is in no chain, and
//! is applied as soon as the queue has taken it. That spares a short launch and its read-back four copies and two mappings.
//!
//! A batch that the queue refused is in none. It goes before the first batch that was seen to be submitted later.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::IN_BROWSER;
use super::batch::{Effect, HEADER_WORDS, Receipt};
use super::frame::{Frame, Idle};
use crate::error::{Error, Result};
use crate::lock;

/// The turn of a refused batch that has none yet.
const UNPLACED: u64 = u64::MAX;

pub(super) struct History<E>(Mutex<State<E>>);

struct State<E> {
    /// By serial number: the batches that have been encoded, and neither applied nor refused.
    waiting: HashMap<u64, Waiting<E>>,
    /// From a serial number to that of the batch that ran next, once that has reported.
    next: HashMap<u64, u64>,
    /// The last batch of the chain that was applied.
    applied: u64,
    /// The silent batch that is being submitted.
    silent: Option<Receipt<E>>,
    /// Each with its turn, in that order.
    refused: Vec<(u64, Error, Receipt<E>)>,
    turns: u64,
    /// The first failure of a submission that nobody has been told of.
    failure: Option<Error>,
}

struct Waiting<E> {
    receipt: Receipt<E>,
    status: wgpu::Buffer,
    /// Its place among the submissions that the host has seen.
    turn: Option<u64>,
    report: Option<Vec<u32>>,
}

/// The serial numbers of the batch that left these status words, and of the one before it.
fn header(words: &[u32]) -> [u64; 2] {
    [0, 2].map(|low| u64::from(words[low + 1]) << 32 | u64::from(words[low]))
}

impl<E: Effect> History<E> {
    pub fn new() -> Arc<Self> {
        let (waiting, next) = Default::default();
        Arc::new(Self(Mutex::new(State {
            waiting,
            next,
            applied: 0,
            silent: None,
            refused: Vec::new(),
            turns: 0,
            failure: None,
        })))
    }

    /// Keeps a failure for [`Self::take_failure`], unless there is an earlier one.
    pub fn note_failure(&self, error: Error) {
        lock(&self.0).failure.get_or_insert(error);
    }

    pub fn take_failure(&self) -> Result<()> {
        lock(&self.0).failure.take().map_or(Ok(()), Err)
    }

    /// Notes that the user has been told of an error.
    pub fn reported(&self, error: &Error) {
        lock(&self.0).failure.take_if(|failure| failure == error);
    }

    /// Adds a batch that is about to be submitted, or that is in a user's encoder.
    pub fn expect(&self, serial: u64, receipt: Receipt<E>, frame: &Frame) {
        let waiting = Waiting { receipt, status: frame.status.clone(), turn: None, report: None };
        lock(&self.0).waiting.insert(serial, waiting);
    }

    /// Whether every batch so far has been applied.
    pub fn is_settled(&self) -> bool {
        let state = lock(&self.0);
        state.waiting.is_empty() && state.refused.is_empty()
    }

    /// Adds a silent batch that is about to be submitted.
    pub fn expect_silent(&self, receipt: Receipt<E>) {
        lock(&self.0).silent = Some(receipt);
    }

    /// Applies that batch, if there is one. wgpu runs callbacks only inside a submission that it has taken, so this may
    /// be called from one.
    pub fn apply_silent(&self) {
        let mut state = lock(&self.0);
        let Some(mut receipt) = state.silent.take() else { return };
        if let Err(error) = receipt.apply(&[0; HEADER_WORDS]) {
            state.failure.get_or_insert(error);
        }
        // A receipt wakes tasks as it is dropped.
        drop(state);
    }

    /// Like [`Self::withdraw`], for that batch.
    pub fn withdraw_silent(&self, error: Error) {
        let receipt = lock(&self.0).silent.take();
        receipt.into_iter().for_each(|receipt| self.refuse(receipt, None, error.clone()));
    }

    /// Notes that a batch has been handed to the queue.
    pub fn submitted(&self, serial: u64) {
        let state = &mut *lock(&self.0);
        state.turns += 1;
        state.waiting.entry(serial).and_modify(|waiting| waiting.turn = Some(state.turns));
    }

    /// Notes that a batch did not run. Without a turn, it gets one from [`Self::place_refusals`].
    pub fn refuse(&self, receipt: Receipt<E>, turn: Option<u64>, error: Error) {
        receipt.fail(error.clone());
        let outcome = receipt.outcome.clone();
        let mut state = lock(&self.0);
        let turn = turn.unwrap_or(UNPLACED);
        let place = state.refused.partition_point(|(earlier, ..)| *earlier <= turn);
        state.refused.insert(place, (turn, error, receipt));
        drop(state);
        outcome.wake();
    }

    /// Puts the refused batches that have no turn after every submission that has been seen.
    pub fn place_refusals(&self) {
        let State { refused, turns, .. } = &mut *lock(&self.0);
        refused
            .iter_mut()
            .rev()
            .take_while(|(turn, ..)| *turn == UNPLACED)
            .for_each(|(turn, ..)| *turn = *turns);
    }

    /// Like [`Self::refuse`], for a batch that was expected. A cause that a browser has given goes before `error`.
    pub fn withdraw(&self, serial: u64, error: Error) {
        let Some(Waiting { receipt, turn, .. }) = lock(&self.0).waiting.remove(&serial) else { return };
        let error = receipt.check_late().err().unwrap_or(error);
        // Only a batch that we submit has its serial number there. A recording has a handle to tell of this.
        if IN_BROWSER && receipt.outcome.serial.get().is_some() {
            self.note_failure(error.clone());
        }
        self.refuse(receipt, turn, error);
    }

    /// Takes the status words of a batch that ran, and applies all that no longer waits for an earlier batch.
    pub fn deliver(&self, words: Vec<u32>) {
        let [serial, before] = header(&words);
        // A receipt wakes tasks as it is dropped, so these outlive the lock.
        let mut done = Vec::new();
        let state = &mut *lock(&self.0);
        let Some(waiting) = state.waiting.get_mut(&serial) else { return };
        waiting.report = Some(words);
        state.next.insert(before, serial);
        while let Some(serial) = state.next.remove(&state.applied)
            && let Some(Waiting { mut receipt, turn, report: Some(words), .. }) =
                state.waiting.remove(&serial)
        {
            let earlier =
                state.refused.partition_point(|(refused, ..)| turn.is_none_or(|turn| *refused < turn));
            for (_, error, refused) in state.refused.drain(..earlier) {
                refused.apply_failure(&error);
                done.push(refused);
            }
            if let Err(error) = receipt.apply(&words)
                && receipt.outcome.serial.get().is_some()
            {
                state.failure.get_or_insert(error);
            }
            done.push(receipt);
            state.applied = serial;
        }
    }

    /// For a batch that has run: the status buffer of the last batch up to it that has not reported.
    pub fn missing(&self, mut serial: u64) -> Option<wgpu::Buffer> {
        let state = lock(&self.0);
        loop {
            let waiting = state.waiting.get(&serial)?;
            let Some(words) = &waiting.report else { return Some(waiting.status.clone()) };
            serial = header(words)[1];
        }
    }

    /// The callback for the mapping of a batch's report.
    pub fn on_report(
        self: &Arc<Self>,
        serial: u64,
        frame: Frame,
        idle: &Arc<Idle>,
    ) -> impl FnOnce(Result<(), wgpu::BufferAsyncError>) + use<E> {
        let (expected, idle) = (Expected { history: Arc::downgrade(self), serial }, Arc::downgrade(idle));
        move |mapped| {
            let Some(history) = expected.disarm() else { return };
            let words = mapped.ok().and_then(|()| frame.report.get_mapped_range(..).ok());
            let Some(words) = words.map(|bytes| bytemuck::pod_collect_to_vec::<u8, u32>(&bytes)) else {
                return history.withdraw(serial, Error::DeviceLost);
            };
            frame.report.unmap();
            // wgpu maps the report after a refused submission too.
            match header(&words)[0] == serial {
                true => history.deliver(words),
                // There the frame itself may be what failed, so it is not used again.
                false if IN_BROWSER => return history.withdraw(serial, refusal()),
                false => history.withdraw(serial, refusal()),
            }
            idle.upgrade().inspect(|idle| idle.give_back(frame));
        }
    }
}

pub(super) fn refusal() -> Error {
    let message = "the queue refused the submission, so none of it ran".into();
    Error::Wgpu { doing: "submitting launches".into(), message }
}

/// Forgets a batch whose callback is dropped with its encoder.
struct Expected<E> {
    history: std::sync::Weak<History<E>>,
    serial: u64,
}

impl<E> Expected<E> {
    fn disarm(mut self) -> Option<Arc<History<E>>> {
        std::mem::take(&mut self.history).upgrade()
    }
}

impl<E> Drop for Expected<E> {
    fn drop(&mut self) {
        // A panic in another callback drops this one too, though its batch may have run and be in the chain.
        if let Some(history) = self.history.upgrade().filter(|_| !std::thread::panicking()) {
            let abandoned = lock(&history.0).waiting.remove(&self.serial);
            drop(abandoned);
        }
    }
}
