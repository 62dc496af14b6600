declare const parsesTo: unique symbol;

/** JSON text that remembers what it parses to. */
export type Json<Value> = string & { readonly [parsesTo]?: Value };

export function toJson<Value>(value: Value): Json<Value> {
  return JSON.stringify(value);
}

export function fromJson<Value>(text: Json<Value>): Value {
  // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- only `toJson` writes these columns
  return JSON.parse(text) as Value;
}
