import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { closeSync, constants, fstatSync, mkdtempSync, openSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { OUTPUT_BYTES } from '../../client/wire.js';
import { codeOf } from '../../support/errors.js';

/** More than a pipe holds, so the command's last output is read even while our own reader is blocked. */
const DRAIN_BYTES = 2 * 1024 * 1024;
/** How long to keep reading a pipe that outlives the command, whose logger may still be writing. */
const LINGER_MS = 500;

/** `spare` is a second reading end, for the `cat` that takes over if the pipe outlives this process. */
interface Pipe {
  reader: number;
  writer: number;
  spare: number;
}

/**
 * Makes FIFOs, because Node's own "pipes" are sockets, on which a script's `>/dev/stderr` fails.
 * Without `mkfifo` or a temporary folder it makes none, and the command runs on Node's pipes.
 */
function realPipes(count: number): Pipe[] {
  let folder: string | undefined;
  try {
    const made = (folder = mkdtempSync(join(tmpdir(), 'stillhere-')));
    const paths = Array.from({ length: count }, (_value, at) => join(made, String(at)));
    execFileSync('mkfifo', paths, { stdio: 'ignore' });
    return paths.map((path) => ({
      reader: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK),
      writer: openSync(path, constants.O_WRONLY),
      spare: openSync(path, constants.O_RDONLY),
    }));
  } catch {
    return [];
  } finally {
    if (folder) rmSync(folder, { recursive: true, force: true });
  }
}

function isOneDestination(): boolean {
  const [out, error] = [fstatSync(1), fstatSync(2)];
  return out.dev === error.dev && out.ino === error.ino;
}

type Destination = typeof process.stdout | typeof process.stderr;

/** Copies one of the command's streams, no faster than the destination accepts it. */
class Relay {
  readonly #source: Readable;
  readonly #destination: Destination;
  readonly #closed: Promise<unknown>;
  #spare: number | undefined;
  #written: Promise<void> = Promise.resolve();
  #unwrittenBytes = 0;
  #slackBytes = 0;

  constructor(source: Readable, destination: Destination, spare: number | undefined) {
    this.#source = source;
    this.#destination = destination;
    this.#spare = spare;
    this.#closed = new Promise((resolve) => source.on('close', resolve));
    // Errors need no handling here: each write's callback gets its own, and a failed source closes.
    destination.on('error', () => {});
    source.on('error', () => {}).on('data', (chunk: Buffer) => this.#write(chunk));
  }

  /** Resolves once all that the command wrote has been read. */
  async drain(): Promise<void> {
    this.#slackBytes = DRAIN_BYTES;
    this.#source.resume();
    // On a busy machine the timer can fire before a pending read, so wait one more turn of the event loop.
    await Promise.race([this.#closed, setTimeout(LINGER_MS).then(() => setImmediate())]);
  }

  /** Resolves once all that was read has been written. */
  async release(): Promise<void> {
    const isInUse = !this.#source.destroyed;
    while (this.#source.pause().read() !== null);
    this.#source.destroy();
    await this.#written;
    if (!isInUse || this.#spare === undefined) return;
    // A background process that the command started would get SIGPIPE with no reader, so `cat` takes over.
    spawn('cat', { stdio: [this.#spare, this.#destination.fd, 'ignore'], detached: true })
      .on('error', () => {})
      .unref();
  }

  #write(chunk: Buffer): void {
    this.#unwrittenBytes += chunk.length;
    if (this.#unwrittenBytes > this.#slackBytes) this.#source.pause();
    this.#written = new Promise((resolve) => {
      this.#destination.write(chunk, (error) => {
        this.#unwrittenBytes -= chunk.length;
        if (codeOf(error) === 'EPIPE') this.#breakPipe();
        else if (this.#unwrittenBytes <= this.#slackBytes) this.#source.resume();
        resolve();
      });
    });
  }

  /** Closes every reading end, so that the command gets SIGPIPE just as it would without this relay. */
  #breakPipe(): void {
    this.#source.destroy();
    if (this.#spare !== undefined) closeSync(this.#spare);
    this.#spare = undefined;
  }
}

/** Passes a command's output on, and keeps its end. */
export class Output {
  readonly #destinations = [process.stdout, process.stderr];
  /** After `2>&1` both streams share a pipe, which keeps their order. */
  readonly #pipes = realPipes(isOneDestination() ? 1 : 2);
  readonly #relays: Relay[] = [];
  #tail = Buffer.alloc(0);

  /** The command's standard output and error. */
  get stdio(): (number | 'pipe')[] {
    const [out, error = out] = this.#pipes;
    return [out?.writer ?? 'pipe', error?.writer ?? 'pipe'];
  }

  follow(child: ChildProcess): void {
    for (const [at, destination] of this.#destinations.entries()) {
      const pipe = this.#pipes[at];
      if (pipe) closeSync(pipe.writer);
      const source = pipe
        ? new Socket({ fd: pipe.reader, writable: false })
        : [child.stdout, child.stderr][at];
      if (!source) continue;
      source.on('data', (chunk: Buffer) => {
        this.#tail = Buffer.concat([this.#tail, chunk.subarray(-OUTPUT_BYTES)]).subarray(-OUTPUT_BYTES);
      });
      this.#relays.push(new Relay(source, destination, pipe?.spare));
    }
  }

  /** The end of the output. Call it after the command has ended. */
  async tail(): Promise<Buffer> {
    await Promise.all(this.#relays.map((relay) => relay.drain()));
    return this.#tail;
  }

  async release(): Promise<void> {
    await Promise.all(this.#relays.map((relay) => relay.release()));
  }
}
