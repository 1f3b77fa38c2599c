//! Launches, recordings, submissions, refusals, drops and reads in random orders.
//!
//! The oracle is the data. Each bad index has a bit, which the kernel puts in all that it writes, together with the
//! bits of all that it reads. So in whatever order the device ran things, a view must have an error exactly if its raw
//! words are not all zero, and the error must be one of their bits.

use cosize::wgpu::{self, BufferUsages};
use cosize::{Error, Gpu, Layout, Recorded, Result, Tensor, kernel, ops};
use cosize_tests::{buffer, doom_batch, encoder, own_device, submit_refused, vector};
use fastrand::Rng;

const WORDS: usize = 12;
/// The index that stands for a bit is this much greater.
const BAD: u32 = 100;

#[kernel]
fn spread(x: In<u32, M>, table: In<u32, T>, at: In<Index<T>, ()>, bit: u32, y: Out<u32, N>) {
    for n in grid(N) {
        y[n] = reduce(or, M, |m| x[m]) | if table[at[()]] == 0 { bit } else { 0 };
    }
}

#[derive(Clone)]
struct View {
    buffer: wgpu::Buffer,
    words: Vec<usize>,
    tensor: Tensor<u32>,
}

/// An encoder that has not been submitted.
struct Open {
    encoder: wgpu::CommandEncoder,
    outputs: Vec<View>,
    /// Each with its first bad index.
    recordings: Vec<(Recorded, Option<u32>)>,
}

struct World {
    gpu: Gpu,
    random: Rng,
    /// Each with a tensor of all of it, if one is kept.
    buffers: [(wgpu::Buffer, Option<Tensor<u32>>); 3],
    table: Tensor<u32>,
    /// A good index, and then one for each bit.
    indices: Tensor<u32>,
    open: Vec<Open>,
    /// Recordings that are over, each with words of the error that it must give, if any.
    closed: Vec<(Recorded, Option<String>)>,
    /// The last output of refused work, which is the next to be read.
    spoilt: Option<View>,
    /// How many reads found no error, and how many one.
    reads: [usize; 2],
}

fn new_buffer(gpu: &Gpu, is_ours: bool) -> (wgpu::Buffer, Option<Tensor<u32>>) {
    let ours = is_ours.then(|| vector(gpu, &[0; WORDS]));
    (ours.as_ref().map_or_else(|| buffer(gpu, WORDS), |ours| ours.buffer().unwrap().clone()), ours)
}

impl World {
    fn new(gpu: &Gpu, seed: u64) -> Self {
        Self {
            gpu: gpu.clone(),
            random: Rng::with_seed(seed),
            buffers: [true, false, false].map(|is_ours| new_buffer(gpu, is_ours)),
            table: vector(gpu, &[1, 1]),
            indices: vector(gpu, &[0].into_iter().chain(BAD..BAD + 32).collect::<Vec<_>>()),
            open: Vec::new(),
            closed: Vec::new(),
            spoilt: None,
            reads: [0; 2],
        }
    }

    fn view(&mut self, buffer: usize) -> Result<View> {
        let (buffer, kept) = &self.buffers[buffer];
        let (length, stride) = self.random.choice([(WORDS, 1), (6, 1), (6, 2), (4, 3)]).unwrap();
        let offset = self.random.usize(..WORDS - (length - 1) * stride);
        let layout = Layout::new(length as i64, stride as i64)?;
        let tensor = match kept.as_ref().filter(|_| self.random.bool()) {
            Some(kept) => kept.with_layout(offset as i64, layout)?,
            None => Tensor::wrap(&self.gpu, buffer, offset, layout)?,
        };
        Ok(View { buffer: buffer.clone(), words: (offset..).step_by(stride).take(length).collect(), tensor })
    }

    /// Gives the output, and the bad index if there is one.
    fn launch(&mut self, gpu: &Gpu) -> Result<(View, Option<u32>)> {
        let (to, other) = (self.random.usize(..3), self.random.usize(1..3));
        let (x, mut y) = (self.view((to + other) % 3)?, self.view(to)?);
        if self.random.u8(..5) < 3 {
            return ops::fill(gpu, 0, &mut y.tensor).map(|()| (y, None));
        }
        let bit = (self.random.u8(..3) == 0).then(|| self.random.u32(..32));
        let at = self.indices.select(0, bit.map_or(0, |bit| bit as usize + 1))?;
        spread::launch(gpu, &x.tensor, &self.table, &at, 1 << bit.unwrap_or(0), &mut y.tensor)?;
        Ok((y, bit.map(|bit| BAD + bit)))
    }

    fn record(&mut self) -> Result<()> {
        let gpu = self.gpu.clone();
        let open = if self.random.bool() { self.take_open() } else { None };
        let mut open = open.unwrap_or_else(|| self.new_open());
        let (mut launches, fails) = (Vec::new(), self.random.u8(..6) == 0);
        let recorded = gpu.record(&mut open.encoder, |gpu| {
            launches = (0..self.random.usize(1..4)).map(|_| self.launch(gpu)).collect::<Result<_>>()?;
            if fails { Err(Error::NotComputed) } else { Ok(()) }
        });
        assert_eq!(recorded.is_err(), fails, "{recorded:?}");
        if let Ok(recorded) = recorded {
            open.recordings.push((recorded, launches.iter().find_map(|(_, bad)| *bad)));
            open.outputs.extend(launches.into_iter().map(|(output, _)| output));
        }
        self.open.push(open);
        Ok(())
    }

    fn new_open(&self) -> Open {
        Open { encoder: encoder(&self.gpu), outputs: Vec::new(), recordings: Vec::new() }
    }

    fn take_open(&mut self) -> Option<Open> {
        (!self.open.is_empty()).then(|| self.open.swap_remove(self.random.usize(..self.open.len())))
    }

    /// Submits up to two encoders at once.
    fn submit(&mut self) {
        let mut commands = Vec::new();
        for _ in 0..self.random.usize(1..3) {
            let Some(Open { encoder, recordings, .. }) = self.take_open() else { break };
            let expect =
                |(recorded, bad): (_, Option<u32>)| (recorded, bad.map(|bad| format!("index {bad}")));
            self.closed.extend(recordings.into_iter().map(expect));
            commands.push(encoder.finish());
        }
        self.gpu.queue().unwrap().submit(commands);
    }

    /// Work that is refused leaves no bits, so the test writes them: any error will do.
    fn spoil(&mut self, view: View) {
        let queue = self.gpu.queue().unwrap();
        view.words.iter().for_each(|&word| queue.write_buffer(&view.buffer, 4 * word as u64, &[255; 4]));
        self.spoilt = Some(view);
    }

    fn refuse_encoder(&mut self) -> Result<()> {
        let Some(Open { encoder, outputs, recordings }) = self.take_open() else { return Ok(()) };
        self.gpu.submit()?;
        submit_refused(&self.gpu, encoder);
        outputs.into_iter().for_each(|output| self.spoil(output));
        self.closed.extend(recordings.into_iter().map(|(recorded, _)| (recorded, Some("refused".into()))));
        Ok(())
    }

    fn refuse_batch(&mut self) -> Result<()> {
        let gpu = self.gpu.clone();
        gpu.submit()?;
        let (output, _) = self.launch(&gpu)?;
        doom_batch(&gpu)?;
        assert!(matches!(gpu.submit(), Err(Error::Wgpu { .. })));
        self.spoil(output);
        Ok(())
    }

    fn raw_words(&self, buffer: &wgpu::Buffer) -> Vec<u32> {
        let (device, mut open) = (self.gpu.device().unwrap(), self.new_open());
        let (size, usage) = (4 * WORDS as u64, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let copy = device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        });
        open.encoder.copy_buffer_to_buffer(buffer, 0, &copy, 0, size);
        open.encoder.map_buffer_on_submit(&copy, wgpu::MapMode::Read, .., drop);
        self.gpu.queue().unwrap().submit([open.encoder.finish()]);
        device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        bytemuck::pod_collect_to_vec(&copy.get_mapped_range(..).unwrap())
    }

    fn read(&mut self, place: &str) -> Result<()> {
        let buffer = self.random.usize(..3);
        let view = self.spoilt.take().map_or_else(|| self.view(buffer), Ok)?;
        let found = match self.random.u8(..4) {
            0 => view.tensor.check(),
            1 => pollster::block_on(view.tensor.check_async()),
            2 => view.tensor.to_vec().map(drop),
            _ => pollster::block_on(view.tensor.to_vec_async()).map(drop),
        };
        let words = self.raw_words(&view.buffer);
        let bits = view.words.iter().fold(0, |bits, &word| bits | words[word]);
        let is_right = match found {
            Ok(()) => bits == 0,
            Err(Error::IndexOutOfRange { index, .. }) => bits >> (index as u32 - BAD) & 1 == 1,
            Err(Error::Wgpu { .. }) => bits == u32::MAX,
            Err(_) => false,
        };
        assert!(is_right, "{place}: {found:?} for words {:?} of {words:x?}", view.words);
        self.reads[usize::from(found.is_err())] += 1;
        Ok(())
    }

    fn wait(&mut self, place: &str) {
        if let Some((recorded, _)) = self.open.first().and_then(|open| open.recordings.first()) {
            assert_eq!(recorded.wait(), Err(Error::NotSubmitted), "{place}");
        }
        for (recorded, expected) in self.closed.drain(..) {
            match (recorded.wait(), expected) {
                (Ok(()), None) => {}
                (Err(error), Some(words)) if error.to_string().contains(&words) => {}
                (found, expected) => panic!("{place}: {found:?}, but expected {expected:?}"),
            }
        }
    }

    fn step(&mut self, place: &str) -> Result<()> {
        let gpu = self.gpu.clone();
        match self.random.u8(..32) {
            0..6 => drop(self.launch(&gpu)?),
            6..13 => self.record()?,
            13..17 => self.submit(),
            17..19 => gpu.submit()?,
            19..21 => self.refuse_encoder()?,
            21..23 => self.refuse_batch()?,
            23 => {
                let recordings = self.take_open().into_iter().flat_map(|open| open.recordings);
                self.closed
                    .extend(recordings.map(|(recorded, _)| (recorded, Some("not been submitted".into()))));
            }
            24 => self.buffers[self.random.usize(..3)] = new_buffer(&gpu, self.random.bool()),
            25 if self.random.bool() => self.closed.clear(),
            25 => self.buffers[self.random.usize(..3)].1 = None,
            26 => self.wait(place),
            _ => (0..3).try_for_each(|_| self.read(place))?,
        }
        Ok(())
    }
}

#[test]
fn no_order_of_work_loses_or_misplaces_an_error() -> Result<()> {
    let (gpu, mut reads) = (own_device(wgpu::Limits::default()).0, [0; 2]);
    for seed in 0..8 {
        let mut world = World::new(&gpu, seed);
        (0..200).try_for_each(|step| world.step(&format!("seed {seed}, step {step}")))?;
        reads = [0, 1].map(|kind| reads[kind] + world.reads[kind]);
    }
    assert!(reads.iter().all(|&count| count > 100), "too few reads of one kind: {reads:?}");
    Ok(())
}
