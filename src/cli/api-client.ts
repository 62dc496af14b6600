import { request } from 'undici';
import { z } from 'zod';
import type { Page } from '../db/page.js';
import { codeOf, messageOf, notFound, Refusal } from '../support/errors.js';
import { DataFolder } from './data-folder.js';
import { showProgress } from './output.js';
import { adminTokenOf, BaseUrl, dataDirOf, type Environment, setting } from './settings.js';

type Query = Record<string, string | string[] | number | undefined>;

const PAGE_SIZE = 1000;

/** Calls one project's part of the API or, given none, the instance's. */
export class ApiClient {
  readonly #url: string;
  readonly #token: string;
  readonly #scope: string[];

  constructor(env: Environment, project?: string) {
    const folder = new DataFolder(dataDirOf(env));
    const [localUrl = `http://127.0.0.1:${env.STILLHERE_PORT?.trim() || 7477}`] = folder.read('url');
    this.#url = setting(env, 'STILLHERE_URL', BaseUrl.default(localUrl));
    this.#scope = project === undefined ? [] : ['projects', project];
    // The folder's token belongs to the local server, and is never sent to another.
    const localToken = this.#url === localUrl ? folder.read('admin-token')[0] : undefined;
    const token = setting(env, 'STILLHERE_TOKEN', z.string().optional()) ?? localToken ?? adminTokenOf(env);
    if (!token) {
      throw new Refusal(
        'unauthenticated',
        `No token for ${this.#url}. Start a server here with \`stillhere serve\`, or set STILLHERE_URL and STILLHERE_TOKEN.`,
      );
    }
    this.#token = token;
  }

  async call<Result>(method: string, path: string[], body?: object, query: Query = {}): Promise<Result> {
    const url = `${this.#url}/api/v1/${[...this.#scope, ...path].map(encodeURIComponent).join('/')}`;
    const reply = await request(url, {
      method,
      query: Object.fromEntries(Object.entries(query).filter(([, value]) => value !== undefined)),
      headers: { authorization: `Bearer ${this.#token}`, 'content-type': 'application/json' },
      body: body && JSON.stringify(body),
    }).catch((error: unknown) => {
      throw new Refusal(
        'unavailable',
        `Cannot reach ${this.#url} (${codeOf(error) ?? messageOf(error)}). Is the server running?`,
      );
    });
    const text = await reply.body.text();
    if (reply.statusCode !== 204 && !String(reply.headers['content-type']).includes('json')) {
      throw new Refusal(
        'unavailable',
        `${this.#url} answered HTTP ${reply.statusCode}, and not as Stillhere does.`,
      );
    }
    const answer: Result & { detail?: string } = JSON.parse(text || '{}');
    if (reply.statusCode === 401)
      throw new Refusal('unauthenticated', `${this.#url} refused the token. Check STILLHERE_TOKEN.`);
    if (reply.statusCode >= 300) throw new Refusal('invalid', answer.detail ?? `HTTP ${reply.statusCode}`);
    return answer;
  }

  async find<Item extends { id: string; name: string }>(
    list: string,
    noun: string,
    nameOrId: string,
  ): Promise<Item> {
    const item = (await this.list<Item>([list])).find(({ id, name }) => nameOrId === id || nameOrId === name);
    if (!item) throw notFound(noun, nameOrId);
    return item;
  }

  /** Follows the pages of a list. */
  async list<Item>(path: string[], query: Query = {}, limit = Infinity): Promise<Item[]> {
    const items: Item[] = [];
    let cursor: string | undefined;
    do {
      const size = Math.min(PAGE_SIZE, limit - items.length);
      const page: Page<Item> = await this.call('GET', path, undefined, { ...query, limit: size, cursor });
      items.push(...page.items);
      cursor = page.nextCursor ?? undefined;
      showProgress(cursor && items.length < limit ? `Read ${items.length}` : '');
    } while (cursor && items.length < limit);
    return items;
  }
}
