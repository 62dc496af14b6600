import type { World } from '../helpers/world.js';

const ROOT = '/api/v1';

/** By the end of a route: the queries to ask it. */
const QUERIES = {
  '/fleet': ['?groupBy=team'],
  '/silences': ['', '?ended=true'],
  '/preview': ['?label=team=db'],
};

export interface Read {
  route: string;
  path: string;
  answer: ReturnType<typeof JSON.parse>;
}

/** Gives every page of a list as one. */
export async function read(world: World, path: string, headers: Record<string, string>) {
  const get = async (url: string) => {
    const { status, text, json } = await world.request('GET', url, undefined, headers);
    if (status !== 200) throw new Error(`GET ${url} gave ${status}: ${text}`);
    return json ?? text;
  };
  const answer = await get(path);
  while (answer.nextCursor) {
    const cursor = encodeURIComponent(answer.nextCursor);
    const { items, nextCursor } = await get(`${path}${path.includes('?') ? '&' : '?'}cursor=${cursor}`);
    Object.assign(answer, { items: [...answer.items, ...items], nextCursor });
  }
  return answer;
}

/** Reads every GET route that the server describes, for every id that it lists. */
export async function readEverything(world: World, headers: Record<string, string>) {
  const lists = new Map<string, { id: string }[]>();
  async function pathsOf(route: string): Promise<string[]> {
    const [, list, rest] = /^(.*?)\/\{\w+\}(.*)$/.exec(route) ?? [];
    if (!list) return [route];
    const items = lists.get(list) ?? (await read(world, list, headers)).items;
    lists.set(list, items);
    const paths: string[] = [];
    for (const { id } of items) paths.push(...(await pathsOf(`${list}/${encodeURIComponent(id)}${rest}`)));
    return paths;
  }

  const described = (await read(world, `${ROOT}/openapi.json`, headers)).paths;
  const routes = Object.keys(described).filter(
    (route) => described[route].get && route.startsWith(ROOT) && !route.endsWith('openapi.json'),
  );
  const reads: Read[] = [];
  for (const route of routes) {
    const queries = QUERIES[route.slice(route.lastIndexOf('/'))] ?? [''];
    for (const path of (await pathsOf(route)).flatMap((bare) => queries.map((query) => bare + query)))
      reads.push({ route, path, answer: await read(world, path, headers) });
  }
  return { routes, reads };
}
