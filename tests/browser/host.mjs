// A WebGPU host for the JSON of `Export::to_json`. It knows nothing of cosize but that format.

/**
 * @typedef {{ name: string, value: number, argument: boolean }} Field
 * @typedef {{ label: string, bytes: number, role: string, fields?: Field[] }} BufferDescription
 * @typedef {{ group: number, binding: number, type: GPUBufferBindingType, buffer: number, offset: number,
 *   size: number }} Binding
 * @typedef {{ label: string, shader: number, workgroups: [number, number, number], bindings: Binding[] }} Dispatch
 * @typedef {{ version: number, profile: string, features: GPUFeatureName[], shaders: string[],
 *   tensors: { name: string, buffer: number }[], buffers: BufferDescription[], dispatches: Dispatch[] }} Description
 */

/**
 * A device with the default limits, and only the features that the description asks for.
 * @param {GPU} gpu
 * @param {Description} description
 * @returns {Promise<GPUDevice>}
 */
export async function open(gpu, description) {
  if (![1, 2].includes(description.version)) throw new Error(`cannot follow version ${description.version}`);
  const adapter = await gpu.requestAdapter();
  if (!adapter) throw new Error("there is no WebGPU adapter");
  return adapter.requestDevice({ requiredFeatures: description.features });
}

/**
 * Creates the buffers and the pipelines, and encodes the dispatches.
 * @param {GPUDevice} device
 * @param {Description} description
 * @returns {{ buffers: GPUBuffer[], commands: GPUCommandBuffer }}
 */
export function encode(device, description) {
  const buffers = description.buffers.map(({ label, bytes, fields }) => {
    const kind = fields ? GPUBufferUsage.UNIFORM : GPUBufferUsage.STORAGE;
    const usage = kind | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    const buffer = device.createBuffer({ label, size: bytes, usage });
    if (fields) device.queue.writeBuffer(buffer, 0, Uint32Array.from(fields, (field) => field.value));
    return buffer;
  });
  const modules = description.shaders.map((code) => device.createShaderModule({ code }));
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  for (const { label, shader, workgroups, bindings } of description.dispatches) {
    const bindGroupLayouts = [0, 1].map((group) => {
      const own = bindings.filter((binding) => binding.group === group);
      const layout = device.createBindGroupLayout({
        entries: own.map(({ binding, type }) => ({ binding, visibility: GPUShaderStage.COMPUTE, buffer: { type } })),
      });
      const entries = own.map(({ binding, buffer, offset, size }) => ({
        binding,
        resource: { buffer: buffers[buffer], offset, size },
      }));
      pass.setBindGroup(group, device.createBindGroup({ layout, entries }));
      return layout;
    });
    const layout = device.createPipelineLayout({ bindGroupLayouts });
    pass.setPipeline(device.createComputePipeline({ label, layout, compute: { module: modules[shader] } }));
    pass.dispatchWorkgroups(...workgroups);
  }
  pass.end();
  return { buffers, commands: encoder.finish() };
}

/**
 * @param {GPUDevice} device
 * @param {GPUBuffer} buffer
 * @returns {Promise<ArrayBuffer>}
 */
async function read(device, buffer) {
  const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
  const staging = device.createBuffer({ size: buffer.size, usage });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, staging, 0, buffer.size);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  const copy = staging.getMappedRange().slice(0);
  staging.destroy();
  return copy;
}

/**
 * Fills the buffers of named tensors, runs the dispatches, and reads one buffer back.
 * @param {GPUDevice} device
 * @param {Description} description
 * @param {Record<string, ArrayLike<number>>} inputs The bytes of each buffer, from its start.
 * @param {string} output
 * @returns {Promise<{ bytes: Uint8Array, badIndices: number[] }>} With the low word of each reported index.
 */
export async function run(device, description, inputs, output) {
  device.pushErrorScope("validation");
  const { buffers, commands } = encode(device, description);
  const named = Object.fromEntries(description.tensors.map(({ name, buffer }) => [name, buffers[buffer]]));
  for (const [name, bytes] of Object.entries(inputs)) {
    const padded = new Uint8Array(named[name].size);
    padded.set(bytes);
    device.queue.writeBuffer(named[name], 0, padded);
  }
  device.queue.submit([commands]);
  const error = await device.popErrorScope();
  if (error) throw new Error(error.message);

  const badIndices = [];
  for (const status of buffers.filter((_, at) => description.buffers[at].role === "status")) {
    const [isBad, index] = new Int32Array(await read(device, status));
    if (isBad) badIndices.push(index);
  }
  return { bytes: new Uint8Array(await read(device, named[output])), badIndices };
}
