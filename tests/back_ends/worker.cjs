// As worker.py, for onnxruntime-web, which `require` must find: run it with NODE_PATH set.
const fs = require("fs");
const readline = require("readline");
const ort = require("onnxruntime-web");

const TYPES = {
  "<f4": ["float32", Float32Array],
  "<i4": ["int32", Int32Array],
  "<i8": ["int64", BigInt64Array],
  "|b1": ["bool", Uint8Array],
};

function load(path) {
  const bytes = fs.readFileSync(path);
  const start = 10 + bytes.readUInt16LE(8);
  const [, descr, shape] = bytes.toString("latin1", 10, start).match(/'descr': '(.*?)'.*'shape': \((.*?)\)/);
  const [type, Elements] = TYPES[descr];
  const elements = new Elements(new Uint8Array(bytes.subarray(start)).buffer);
  return new ort.Tensor(type, elements, (shape.match(/\d+/g) ?? []).map(Number));
}

function save(path, { type, dims, data }) {
  const descr = Object.keys(TYPES).find((key) => TYPES[key][0] === type);
  const header = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${dims.map((n) => `${n},`).join("")})}\n`;
  const start = Buffer.from(`\x93NUMPY\x01\x00${String.fromCharCode(header.length)}\x00${header}`, "latin1");
  fs.writeFileSync(path, Buffer.concat([start, Buffer.from(data.buffer, data.byteOffset, data.byteLength)]));
}

(async () => {
  ort.env.wasm.numThreads = 1;
  for await (const folder of readline.createInterface({ input: process.stdin })) {
    let error = null;
    try {
      const session = await ort.InferenceSession.create(fs.readFileSync(`${folder}/model.onnx`));
      const names = JSON.parse(fs.readFileSync(`${folder}/inputs.json`));
      const feeds = Object.fromEntries(names.map((name, i) => [name, load(`${folder}/input_${i}.npy`)]));
      for (const number of [0, 1]) {
        save(`${folder}/run_${number}.npy`, (await session.run(feeds))[session.outputNames[0]]);
      }
      await session.release();
    } catch (refusal) {
      error = String(refusal);
    }
    console.log(JSON.stringify(error));
  }
})();
