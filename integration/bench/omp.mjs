// Runs oh-my-pi's storage code for the benchmark. The argument is its
// node_modules. Each line of stdin is a job, and each line of stdout the
// milliseconds that one took. One process does all of a row's rounds, so
// neither start-up nor a cold JIT is ever timed.
import { closeSync, openSync, readFileSync, writeSync } from "node:fs";

const modules = process.argv[2];
const from = name => import(`${modules}/@oh-my-pi/pi-coding-agent/src/session/${name}.ts`);
const { BlobStore } = await from("blob-store");
const { prepareEntryForPersistence } = await from("session-persistence");
const { loadEntriesFromFile, resolveBlobRefsInEntries } = await from("session-loader");
const { OutputSink } = await from("streaming-output");
const { stringifyJson } = await import(`${modules}/@oh-my-pi/pi-utils/src/json.ts`);

const CHUNK = 128 << 10;
const LF = 10;

async function timed(work) {
	const start = performance.now();
	await work();
	return performance.now() - start;
}

// Cuts bytes into pieces, each at the LF that `find` gives for its start.
function cut(bytes, find) {
	const pieces = [];
	for (let at = 0; at < bytes.length; at += pieces.at(-1).length) pieces.push(bytes.subarray(at, find(at) + 1));
	return pieces;
}

function writeLines(path, entries, serialize) {
	const fd = openSync(path, "w");
	let pending = "";
	for (const entry of entries) {
		pending += `${serialize(entry)}\n`;
		if (pending.length < CHUNK) continue;
		writeSync(fd, pending);
		pending = "";
	}
	writeSync(fd, pending);
	closeSync(fd);
}

let parsed;

const jobs = {
	// Timed: the two calls with which its SessionManager turns an entry into a
	// line, which apply the rules and store the blobs, and writing the lines.
	// Not timed: parsing the input, since the agent has its entries as objects.
	// It is also spared the lock and the write that it makes for each entry:
	// lines go out 128 KiB at a time.
	persist({ Input: input, File: file, Blobs: blobs }) {
		if (!parsed) {
			const bytes = readFileSync(input);
			parsed = cut(bytes, at => bytes.indexOf(LF, at)).map(line => JSON.parse(line.toString()));
		}
		const store = new BlobStore(blobs);
		Bun.gc(true);
		return timed(() => writeLines(file, parsed, entry => stringifyJson(prepareEntryForPersistence(entry, store))));
	},

	// Timed: reading and parsing the file, and putting the images back. That
	// gives objects, where the mounts give bytes that are yet to be parsed.
	// Not timed: writing the result to `output`, for checking.
	async load({ File: file, Blobs: blobs, Output: output }) {
		let entries;
		const ms = await timed(async () => {
			entries = await loadEntriesFromFile(file);
			await resolveBlobRefsInEntries(entries, new BlobStore(blobs));
		});
		writeLines(output, entries, entry => JSON.stringify(entry));
		return ms;
	},

	// Timed: decoding, cleaning, writing the artifact and making the summary.
	// Its pieces end at an LF, so that it never meets half an escape sequence.
	sink({ Input: input, File: file }) {
		const bytes = readFileSync(input);
		const pieces = cut(bytes, at => bytes.lastIndexOf(LF, at + CHUNK - 1));
		return timed(async () => {
			const sink = new OutputSink({ artifactPath: file, artifactId: "0" });
			const decoder = new TextDecoder();
			for (const piece of pieces) sink.push(decoder.decode(piece));
			await sink.dump();
		});
	},
};

for await (const line of console) {
	if (!line) continue;
	const job = JSON.parse(line);
	const ms = await jobs[job.Job](job);
	// Its garbage is collected in nobody's time.
	Bun.gc(true);
	console.log(ms);
}
