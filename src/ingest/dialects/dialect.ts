import type { z } from 'zod';
import type { Address } from '../forms/address.js';
import type { Credential, SecretKind } from '../identities.js';
import type { Receipt } from '../ingest.js';
import type { Ping } from '../ping.js';

/** One way to understand a request. */
export interface Reading {
  credential: Credential;
  ping: Omit<Ping, 'isPost' | 'readBody'>;
}

export interface Answer {
  status: number;
  type: string;
  body: string;
}

/** For the OpenAPI document. */
interface Documented {
  path: string;
  summary: string;
  parameters: Record<string, z.ZodType>;
}

/** A protocol for pings over HTTP. */
export interface Dialect {
  /** Matches the start of its URLs, up to the secret. */
  prefix: RegExp;
  documented: Documented[];
  /** The likeliest comes first, and the first whose credential is known counts. The address starts after the secret. */
  readingsOf(hash: string, address: Address, likely: SecretKind | undefined): Iterable<Reading>;
  /** Without a receipt, no credential was known. It may throw a `Refusal`. */
  answerTo(receipt: Receipt | undefined, address: Address): Answer;
}
