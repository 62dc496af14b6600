import {
  Activity,
  BellOff,
  Boxes,
  HeartPulse,
  KeyRound,
  ScrollText,
  Send,
  Siren,
  Users,
  Workflow,
} from 'lucide-react';

/** The navigation. `owns` lists the path segments, after the project, of a section's pages. */
export const SECTIONS = [
  { group: '', title: 'Agents', to: '/p/$project', icon: Activity, owns: ['', 'agent'] },
  { group: '', title: 'Pools', to: '/p/$project/pools', icon: Boxes, owns: ['pools'] },
  {
    group: '',
    title: 'Incidents',
    to: '/p/$project/incidents',
    icon: Siren,
    owns: ['incidents', 'episodes'],
  },
  { group: 'Alerting', title: 'Channels', to: '/p/$project/channels', icon: Send, owns: ['channels'] },
  { group: 'Alerting', title: 'Rules', to: '/p/$project/rules', icon: Workflow, owns: ['rules'] },
  { group: 'Alerting', title: 'Silences', to: '/p/$project/silences', icon: BellOff, owns: ['silences'] },
  { group: 'Manage', title: 'Members', to: '/p/$project/members', icon: Users, owns: ['members'] },
  { group: 'Manage', title: 'Keys', to: '/p/$project/keys', icon: KeyRound, owns: ['keys'], adminOnly: true },
  { group: 'Manage', title: 'Audit log', to: '/p/$project/audit', icon: ScrollText, owns: ['audit'] },
  { group: 'Manage', title: 'System', to: '/p/$project/system', icon: HeartPulse, owns: ['system'] },
] as const;

export function sectionAt(pathname: string): (typeof SECTIONS)[number] | undefined {
  const segment = pathname.split('/')[3] ?? '';
  return SECTIONS.find(({ owns }) => owns.some((each) => each === segment));
}
