// Drives oh-my-pi's SessionManager on the store in ~/.omp/agent. Each job is
// answered with the session as the manager then has it.
import { readFileSync } from "node:fs";

const { SessionManager } = await import(`${process.argv[2]}/@oh-my-pi/pi-coding-agent/src/session/session-manager.ts`);

let manager;

const jobs = {
	// As a resume does, it looks among the sessions of a working directory.
	async open({ Cwd, ID }) {
		await manager?.close();
		const listed = await SessionManager.list(Cwd);
		const found = listed.find(session => session.id === ID);
		if (!found) throw new Error(`${Cwd} has no session ${ID}, only [${listed.map(session => session.id)}]`);
		manager = await SessionManager.open(found.path);
	},
	async create({ Cwd }) {
		manager = SessionManager.create(Cwd);
		await manager.ensureOnDisk();
	},
	append({ Text, Image }) {
		const content = [{ type: "text", text: Text }];
		if (Image) content.push({ type: "image", data: Image, mimeType: "image/png" });
		manager.appendMessage({ role: "user", content, timestamp: Date.now() });
	},
	artifact: ({ Text }) => manager.saveArtifact(Text, "bash"),
	retitle: ({ Text }) => manager.setSessionName(Text, "user"),
	// This rewrites the file, through a temporary one.
	discard: () => manager.discardEntryDurably(manager.getLeafId()),
	fork: () => manager.fork(),
	move: ({ Cwd }) => manager.moveTo(Cwd),
};

async function describe() {
	const blocks = manager.buildSessionContext().messages.filter(message => message.role === "user").flatMap(message => message.content);
	const artifacts = [];
	for (let path; (path = await manager.getArtifactPath(String(artifacts.length))); ) artifacts.push(readFileSync(path, "utf8"));
	return {
		ID: manager.getSessionId(),
		File: manager.getSessionFile(),
		Title: manager.getSessionName(),
		Cwd: manager.getCwd(),
		Parent: manager.getHeader().parentSession,
		Texts: blocks.filter(block => block.type === "text").map(block => block.text),
		Images: blocks.filter(block => block.type === "image").map(block => Bun.SHA256.hash(Buffer.from(block.data, "base64"), "hex")),
		Artifacts: artifacts,
	};
}

for await (const line of console) {
	if (!line) continue;
	const job = JSON.parse(line);
	await jobs[job.Job](job);
	await manager.flush();
	console.log(JSON.stringify(await describe()));
}
await manager?.close();
process.exit(0);
