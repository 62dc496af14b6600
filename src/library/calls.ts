import { type Span, SpanStatusCode, type Tracer } from '@opentelemetry/api';
import type { Database } from '../db/database.js';
import { messageOf } from '../support/errors.js';

/** What the registry, discovery and presence of one directory share. */
export interface Scope {
  db: Database;
  project: string;
  stalenessWindowMs: number;
  tracer: Tracer | null;
  calls: Calls;
}

type Work<Result> = (span: Span | undefined) => Promise<Result>;

function traced<Result>(tracer: Tracer, name: string, work: Work<Result>): Promise<Result> {
  return tracer.startActiveSpan(name, async (span) => {
    try {
      return await work(span);
    } catch (error) {
      span.recordException(error instanceof Error ? error : messageOf(error));
      span.setStatus({ code: SpanStatusCode.ERROR, message: messageOf(error) });
      throw error;
    } finally {
      span.end();
    }
  });
}

/** Runs each of the library's calls in a span, and lets those in flight finish before a close. */
export class Calls {
  #running = 0;
  #onIdle: (() => void) | undefined;

  async run<Result>(tracer: Tracer | null, name: string, work: Work<Result>): Promise<Result> {
    if (this.#onIdle) throw new Error('The directory is closed.');
    this.#running++;
    try {
      return await (tracer ? traced(tracer, `directory.${name}`, work) : work(undefined));
    } finally {
      this.#finish();
    }
  }

  close(): Promise<void> {
    return new Promise((resolve) => {
      this.#onIdle = resolve;
      if (this.#running === 0) resolve();
    });
  }

  #finish(): void {
    if (--this.#running === 0) this.#onIdle?.();
  }
}
