import type { LookupAddress } from 'node:dns';
import { isIP } from 'node:net';
import { z } from 'zod';
import type { Clock } from '../../support/async/clock.js';
import { Refusal } from '../../support/errors.js';
import type { ChannelType } from '../channels/common/channel-type.js';
import { lookUp, type ProxySettings, routeTo } from './address-guard.js';
import { judge, type Route } from './address-rule.js';

export interface AddressCheckOptions {
  proxies: ProxySettings;
  allowedAddresses: string[];
  clock: Clock;
}

/** An unanswered lookup holds one of Node's few threads, which sends need too. */
const MAX_UNANSWERED_LOOKUPS = 2;

const Address = z.object({ url: z.string().optional(), host: z.string().optional() });

/**
 * Says ahead of any send what the guard would refuse. It looks names up, so never use it inside a write. One serves
 * one request, because it remembers the answers.
 */
export class AddressCheck {
  readonly #options: AddressCheckOptions;
  readonly #answers = new Map<string, LookupAddress[]>();
  #unanswered = 0;

  constructor(options: AddressCheckOptions) {
    this.#options = options;
  }

  /** Why a channel with these valid settings could not send, and the setting at fault if one holds the address. */
  async faultOf(
    type: ChannelType,
    config: unknown,
    trusted: boolean,
  ): Promise<{ path: string[]; reason: string } | undefined> {
    const { proxies, allowedAddresses: allowed } = this.#options;
    const { url, host } = Address.parse(config);
    // Mail never goes through a proxy. A type with neither setting posts to its service's own host.
    const route: Route = host ? { host } : routeTo(new URL(url ?? `https://${type.target(config)}`), proxies);
    const verdict = judge(route, await this.#lookUp(route.host), { trusted, allowed });
    // A name that is not found now may be found by the time of a send.
    if (!(verdict instanceof Refusal && verdict.kind === 'forbidden')) return undefined;
    return { path: host ? ['host'] : url ? ['url'] : [], reason: verdict.message };
  }

  /** Throws the fault as that of a request which has the settings at this path. */
  async require(path: PropertyKey[], type: ChannelType, config: unknown, trusted: boolean): Promise<void> {
    const fault = await this.faultOf(type, config, trusted);
    if (fault) throw new Refusal('invalid', `${z.core.toDotPath([...path, ...fault.path])}: ${fault.reason}`);
  }

  async #lookUp(host: string): Promise<LookupAddress[]> {
    const known = this.#answers.get(host);
    if (known) return known;
    if (this.#unanswered >= MAX_UNANSWERED_LOOKUPS && !isIP(host)) return [];
    const answers = await lookUp(host, this.#options.clock);
    if (!answers) this.#unanswered++;
    this.#answers.set(host, answers ?? []);
    return answers ?? [];
  }
}
