// The only two changes that a playbook knows: counting a bullet's tags, and adding one.

import type { TextTokenizer } from "../../core/chat/tokenizer.js";
import { type Bullet, playbookText } from "../../core/memory.js";
import { normalised } from "../../tasks/scoring/matching.js";

/** Bullets are measured with counts this wide, so that tagging never takes a playbook over its budget. */
const WIDEST_COUNT = 99_999;

export function tagged(playbook: Bullet[], tags: Record<string, string>): Bullet[] {
  return playbook.map((bullet) => ({
    ...bullet,
    helpful: bullet.helpful + Number(tags[bullet.id] === "helpful"),
    harmful: bullet.harmful + Number(tags[bullet.id] === "harmful"),
  }));
}

export async function extended(
  playbook: Bullet[],
  offered: Pick<Bullet, "section" | "content">[],
  budget: number,
  tokenizer: TextTokenizer,
): Promise<{ playbook: Bullet[]; counts: Record<"added" | "repeated" | "overBudget", number> }> {
  const [bullets, counts] = [[...playbook], { added: 0, repeated: 0, overBudget: 0 }];
  for (const { section, content: written } of offered) {
    const content = tokenizer.asPlainText(written.replace(/\s+/g, " ").trim());
    const id = `${section.slice(0, 3).toLowerCase()}-${String(bullets.length + 1).padStart(5, "0")}`;
    const bullet = { id, section, helpful: 0, harmful: 0, content };
    const widest = [...bullets, bullet].map((own) => ({ ...own, helpful: WIDEST_COUNT, harmful: WIDEST_COUNT }));
    if (bullets.some((old) => normalised(old.content) === normalised(content))) counts.repeated++;
    else if ((await tokenizer.encodeOnce(playbookText(widest))).length > budget) counts.overBudget++;
    else {
      bullets.push(bullet);
      counts.added++;
    }
  }
  return { playbook: bullets, counts };
}
