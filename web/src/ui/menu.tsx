import * as Dropdown from '@radix-ui/react-dropdown-menu';
import { Check } from 'lucide-react';
import type { ReactNode } from 'react';

export { Item as MenuItem, Separator as MenuSeparator } from '@radix-ui/react-dropdown-menu';

/** Not modal: locking the scroll would add a style element, which the content security policy forbids. */
export function Menu({ trigger, children }: { trigger: ReactNode; children: ReactNode }): ReactNode {
  return (
    <Dropdown.Root modal={false}>
      <Dropdown.Trigger asChild>{trigger}</Dropdown.Trigger>
      <Dropdown.Content className="menu" align="start" sideOffset={6} collisionPadding={8}>
        {children}
      </Dropdown.Content>
    </Dropdown.Root>
  );
}

export function MenuChoice({
  label,
  options,
  value,
  onChange,
}: {
  label: string;
  options: [value: string, text: string][];
  value: string;
  onChange: (value: string) => void;
}): ReactNode {
  return (
    <Dropdown.RadioGroup aria-label={label} value={value} onValueChange={onChange}>
      <Dropdown.Label className="menu-label">{label}</Dropdown.Label>
      {options.map(([option, text]) => (
        <Dropdown.RadioItem key={option} value={option}>
          <span className="grow">{text}</span>
          <Dropdown.ItemIndicator asChild>
            <Check />
          </Dropdown.ItemIndicator>
        </Dropdown.RadioItem>
      ))}
    </Dropdown.RadioGroup>
  );
}
