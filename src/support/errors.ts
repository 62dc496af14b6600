export type RefusalKind =
  | 'invalid'
  | 'unauthenticated'
  | 'forbidden'
  | 'not_found'
  | 'unknown_credential'
  | 'conflict'
  | 'too_large'
  | 'too_many'
  | 'unavailable';

/** A failure whose message is written for the user, and is safe to show. */
export class Refusal extends Error {
  override readonly name = 'Refusal';

  constructor(
    readonly kind: RefusalKind,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function notFound(noun: string, id: string | number): Refusal {
  return new Refusal('not_found', `There is no ${noun} ${JSON.stringify(id)}.`);
}

export function messageOf(error: unknown): string {
  // A failed connection to a host with several addresses has no message of its own.
  if (error instanceof AggregateError && error.message === '') return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

export function nameTaken(noun: string, name: string | undefined): Refusal {
  return new Refusal('conflict', `name: there is already a ${noun} named ${JSON.stringify(name)}`);
}
