export type ErrorCode = 'refused' | 'unreachable' | 'unhealthy' | 'bad-status';

/** What `onError` is given. Its message never holds the token or key. */
export class StillhereError extends Error {
  override readonly name = 'StillhereError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** A heartbeat was refused by Stillhere itself, rather than by a proxy. */
export class Refusal extends Error {}

export function reasonOf(error: unknown): string {
  // A host with several addresses fails with one error for each, and no message of its own.
  if (error instanceof AggregateError) return error.errors.map(reasonOf).join(', ');
  if (error instanceof Error) return error.message;
  return typeof error === 'string' ? error : 'it threw something that is not an Error';
}
