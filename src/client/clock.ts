/** The source of the SDK's time and timers. */
export interface Clock {
  /** Milliseconds from an arbitrary start. Never steps. */
  now(): number;
  /** Calls back once after the delay, unless the returned function is called first. */
  after(delayMs: number, callback: () => void, options?: { holdProcess: boolean }): () => void;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  after(delayMs, callback, options) {
    const timer = setTimeout(callback, Math.ceil(delayMs));
    if (!options?.holdProcess) timer.unref();
    return () => clearTimeout(timer);
  },
};

/** Rejects if the task is late or `stopped` fires, and then aborts the signal that the task was given. */
export async function withTimeout<T>(
  { clock, stopped }: { clock: Clock; stopped: AbortSignal },
  limitMs: number,
  task: (abandoned: AbortSignal) => T | Promise<T>,
): Promise<T> {
  stopped.throwIfAborted();
  const attempt = new AbortController();
  const abandon = (): void => attempt.abort(new Error(`no answer within ${Math.round(limitMs)} ms`));
  const cancel = clock.after(limitMs, abandon);
  stopped.addEventListener('abort', abandon);
  try {
    return await new Promise<T>((resolve, reject) => {
      attempt.signal.addEventListener('abort', () => reject(attempt.signal.reason));
      Promise.resolve(task(attempt.signal)).then(resolve, reject);
    });
  } finally {
    cancel();
    stopped.removeEventListener('abort', abandon);
  }
}
