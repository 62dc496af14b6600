import type { ChannelType } from '../../delivery/channels/common/channel-type.js';
import type { Planning } from '../kind.js';

/** Adds a fault if the guard would refuse these settings, once they are stored in the name of whoever applies them. */
export async function checkAddress(
  { addresses, trusted, faults }: Planning,
  path: PropertyKey[],
  type: ChannelType,
  config: unknown,
): Promise<void> {
  const fault = await addresses.faultOf(type, config, trusted);
  if (fault) faults.add([...path, ...fault.path], fault.reason);
}
