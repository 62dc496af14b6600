import { type Dispatcher, request } from 'undici';
import { z } from 'zod';
import type { Answer, Input, Item, List, ListPath, Method, Path, Problem, Query } from '#api';
import { type AnyInput, apiPath } from '../support/api-request.js';
import { codeOf, messageOf, notFound, Refusal } from '../support/errors.js';
import { DataFolder } from './data-folder.js';
import { type Environment, settingText } from './environment.js';
import { showProgress } from './output.js';
import { adminTokenOf, BaseUrl, dataDirOf, setting } from './settings.js';

/** The lists whose items a command takes by name. */
type NamedList = `/projects/{project}/${'channels' | 'pools' | 'rules'}`;

const PAGE_SIZE = 1000;

/** Calls the API, and fills in the `{project}` of each path. */
export class ApiClient {
  readonly #url: string;
  readonly #token: string;
  readonly #project: string;

  constructor(env: Environment, project: string) {
    const folder = new DataFolder(dataDirOf(env));
    const [localUrl = `http://127.0.0.1:${settingText(env, 'STILLHERE_PORT') ?? 7477}`] = folder.read('url');
    this.#url = setting(env, 'STILLHERE_URL', BaseUrl.default(localUrl));
    this.#project = project;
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

  call<M extends Method, P extends Path<M>>(
    method: M,
    path: P,
    input: Omit<Input<M, P>, 'project'>,
  ): Promise<Answer<M, P>> {
    return this.#send(method, path, input);
  }

  find<P extends NamedList>(path: P, noun: string, nameOrId: string): Promise<Item<P>>;
  async find(path: NamedList, noun: string, nameOrId: string): Promise<Item<NamedList>> {
    const item = (await this.list(path)).find(({ id, name }) => nameOrId === id || nameOrId === name);
    if (!item) throw notFound(noun, nameOrId);
    return item;
  }

  /** Follows the pages of a list, until it has `limit` items in all. */
  async list<P extends Exclude<ListPath, `${string}{id}${string}`>>(
    path: P,
    query?: Query<P>,
  ): Promise<Item<P>[]> {
    const limit = query?.limit ?? Infinity;
    const items: Item<P>[] = [];
    let cursor: string | null = null;
    do {
      const size = Math.min(PAGE_SIZE, limit - items.length);
      const page: List<Item<P>> = await this.#send('GET', path, { query: { ...query, limit: size, cursor } });
      items.push(...page.items);
      cursor = items.length < limit ? page.nextCursor : null;
      showProgress(cursor ? `Read ${items.length}` : '');
    } while (cursor);
    return items;
  }

  /** Does not use `fetch`, which refuses some ports and follows redirects. */
  async #send<Result>(method: Method, path: string, input: object): Promise<Result> {
    const parameters: AnyInput & { project: string } = { ...input, project: this.#project };
    const reply = await request(`${this.#url}/${apiPath(path, parameters)}`, {
      method,
      headers: { authorization: `Bearer ${this.#token}`, 'content-type': 'application/json' },
      body: JSON.stringify(parameters.body),
    }).catch((error: unknown) => {
      throw new Refusal(
        'unavailable',
        `Cannot reach ${this.#url} (${codeOf(error) ?? messageOf(error)}). Is the server running?`,
      );
    });
    // Not awaited, so that a large body can be freed while its answer is read.
    return this.#read(reply);
  }

  async #read<Result>(reply: Dispatcher.ResponseData): Promise<Result> {
    const text = await reply.body.text();
    if (reply.statusCode !== 204 && !String(reply.headers['content-type']).includes('json')) {
      throw new Refusal(
        'unavailable',
        `${this.#url} answered HTTP ${reply.statusCode}, and not as Stillhere does.`,
      );
    }
    const answer: Result & Partial<Problem> = JSON.parse(text || '{}');
    if (reply.statusCode === 401)
      throw new Refusal('unauthenticated', `${this.#url} refused the token. Check STILLHERE_TOKEN.`);
    if (reply.statusCode >= 300) throw new Refusal('invalid', answer.detail ?? `HTTP ${reply.statusCode}`);
    return answer;
  }
}
