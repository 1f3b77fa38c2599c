// Runs in the page. Each function changes the page's WebGPU, so that the browser itself refuses something.

/** The shader of the kernel `fragile` does not compile. */
export function compile() {
  const create = GPUDevice.prototype.createShaderModule;
  /** @param {GPUShaderModuleDescriptor} wanted */
  GPUDevice.prototype.createShaderModule = function (wanted) {
    return create.call(this, wanted.label?.startsWith("fragile") ? { ...wanted, code: "no shader" } : wanted);
  };
}

/**
 * The first buffer that `matches` is larger than any device allows.
 * @param {(wanted: GPUBufferDescriptor) => boolean} matches
 */
function allocation(matches) {
  const create = GPUDevice.prototype.createBuffer;
  /** @param {GPUBufferDescriptor} wanted */
  GPUDevice.prototype.createBuffer = function (wanted) {
    if (!matches(wanted)) return create.call(this, wanted);
    GPUDevice.prototype.createBuffer = create;
    return create.call(this, { ...wanted, size: 2 ** 48 });
  };
}

export const tensor = () => allocation(({ label, size }) => label === "cosize tensor" && size === 4000);
export const scratch = () => allocation(({ label, size }) => label === "cosize tensor" && size < 100_000);
export const uniforms = () => allocation(({ label }) => label === "cosize uniforms");
export const readBack = () => allocation(({ label }) => label === "cosize read-back");

/** Uploads are refused, and their buffers stay valid and zero. */
export function upload() {
  const write = GPUQueue.prototype.writeBuffer;
  /** @param {GPUBuffer} buffer */
  GPUQueue.prototype.writeBuffer = function (buffer) {
    return write.call(this, buffer, buffer.size, new Uint32Array(1));
  };
}

/** The first pass runs none of its dispatches and nobody says so, as when Metal's watchdog kills it. */
export function watchdog() {
  const begin = GPUCommandEncoder.prototype.beginComputePass;
  /** @param {GPUComputePassDescriptor} [wanted] */
  GPUCommandEncoder.prototype.beginComputePass = function (wanted) {
    GPUCommandEncoder.prototype.beginComputePass = begin;
    return Object.assign(begin.call(this, wanted), { dispatchWorkgroups: () => undefined });
  };
}

/** The first mapping is answered after later ones, which WebGPU allows. */
export function slowMapping() {
  const map = GPUBuffer.prototype.mapAsync;
  /** @param {Parameters<GPUBuffer["mapAsync"]>} given */
  GPUBuffer.prototype.mapAsync = async function (...given) {
    GPUBuffer.prototype.mapAsync = map;
    await map.apply(this, given);
    await new Promise((resolve) => setTimeout(resolve, 1000));
    return undefined;
  };
}

export function noWebGpu() {
  Object.defineProperty(navigator, "gpu", { value: undefined });
}

/** Counts the bytes of the tensors' buffers that have not been destroyed. */
export function countMemory() {
  const [create, destroy] = [GPUDevice.prototype.createBuffer, GPUBuffer.prototype.destroy];
  const bytes = { now: 0, most: 0 };
  /** @param {GPUBufferDescriptor} wanted */
  GPUDevice.prototype.createBuffer = function (wanted) {
    if (wanted.label === "cosize tensor") bytes.now += wanted.size;
    bytes.most = Math.max(bytes.most, bytes.now);
    return create.call(this, wanted);
  };
  GPUBuffer.prototype.destroy = function () {
    if (this.label === "cosize tensor") bytes.now -= this.size;
    return destroy.call(this);
  };
  return bytes;
}
