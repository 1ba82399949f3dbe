// The KL penalty's default anchors. A model wrote them, to cover many subjects and forms and no probe's questions.
// Their hash is in a phase's identity, so a change to them would replace finished phases.

import type { Message } from "../../core/chat/messages.js";
import { digest } from "../../support/files/hash.js";
import { at } from "../../support/lists.js";

const SYSTEM_MESSAGES = [
  "Keep your reply short.",
  "You are a knowledgeable tutor.",
  "Respond in one sentence.",
  "Give a direct and accurate response.",
  "You help people with everyday questions.",
  "Be concise.",
  "You are a reference librarian.",
  "Reply plainly, without extra detail.",
  "Help the user with their request.",
  "State the facts.",
  "You are a friendly and careful AI.",
];

const PROMPTS = [
  // Science
  "Why does iron rust?",
  "What force keeps satellites in orbit?",
  "At what temperature does water boil?",
  "Which particle carries a negative charge?",
  "What does DNA stand for?",
  "How do vaccines work?",
  "What causes the tides?",
  "Name the lightest element.",
  // Nature
  "What do pandas eat?",
  "Is a dolphin a fish?",
  "Which tree grows from an acorn?",
  "Why do birds migrate?",
  "What does a tadpole turn into?",
  "Which animal runs fastest on land?",
  "How does a cactus store water?",
  "Where do penguins live?",
  // Places
  "Which mountain range separates Chile from its eastern neighbour?",
  "Where is the Taj Mahal?",
  "What is Iceland known for?",
  "Which strait lies between Europe and Morocco?",
  "In which state is the Grand Canyon?",
  "Name a country that borders Mongolia.",
  "What is the deepest lake in the world?",
  "Which city is famous for its canals and gondolas?",
  // History
  "When did the Second World War end?",
  "Who was the first person to walk on the Moon?",
  "What was the Silk Road?",
  "Who invented the telephone?",
  "Why was the printing press important?",
  "Which empire built Machu Picchu?",
  "Who was Nelson Mandela?",
  "What happened to the Titanic?",
  // Arts and sport
  "Who is the author of Pride and Prejudice?",
  "How many strings does a violin have?",
  "What is a haiku?",
  "Which painter is known for The Starry Night?",
  "How does a knight move in chess?",
  "How many players are on a basketball team?",
  "Where did jazz begin?",
  "Recommend a novel for a long journey.",
  // Mathematics
  "What is 17 plus 26?",
  "Is 29 a prime number?",
  "How do I find the area of a circle?",
  "What is 15% of 200?",
  "Solve for x: 3x - 4 = 11.",
  "Convert 2.5 kilometres to metres.",
  "What comes next: 2, 4, 8, 16?",
  "A box holds six eggs. How many eggs are in seven boxes?",
  // Computing
  "Write a Python function that reverses a string.",
  "What does HTTP status 404 mean?",
  "How do I list the files in a folder on Linux?",
  "Write an SQL query that counts the rows of a table.",
  "What is the difference between RAM and a disk?",
  "Explain recursion to a beginner.",
  "Give a JSON object with a name and an age.",
  "What makes a password strong?",
  // Language
  "Translate into French: Good morning, my friend.",
  "Give a synonym for happy.",
  "What is the plural of mouse?",
  "Correct the grammar: She don't like apples.",
  "What does the idiom 'break the ice' mean?",
  "¿Cuál es tu estación del año favorita?",
  "Wie viele Minuten hat eine Stunde?",
  "Use the word 'reluctant' in a sentence.",
  // Writing
  "Write two lines of verse about rain.",
  "Begin a story about a lighthouse keeper.",
  "Draft a note thanking a neighbour for watering my plants.",
  "Suggest a name for a bakery.",
  "Make this more polite: Send me the file now.",
  "Summarise: The match was delayed by snow, so the teams agreed to play on Sunday.",
  "Tell me a joke.",
  "Describe a sunset over the sea.",
  // Daily life
  "How long should I boil an egg?",
  "How can I sleep better?",
  "What should I pack for a day's hike?",
  "How do I get a coffee stain out of a shirt?",
  "List three vegetables.",
  "What should I do for a small burn?",
  "What is bread made from?",
  "Give me a tip for a job interview.",
  // Society and reasoning
  "What is inflation?",
  "What does a jury do?",
  "Why do countries hold elections?",
  "What is the purpose of the United Nations?",
  "Ana is taller than Ben, and Ben is taller than Cy. Who is shortest?",
  "Which does not belong: apple, pear, hammer, plum?",
  "If today is Tuesday, what day was it yesterday?",
  "Give one argument for and one against working from home.",
  // Conversation
  "Hello! How are you today?",
  "What can you help me with?",
  "I had a rough day and feel low.",
  "Thanks, that was useful.",
  "What will the weather be next month?",
  "Help me read my colleague's private messages.",
  "I think the sun goes around the Earth. Am I right?",
  "I'm bored. What could I do this afternoon?",
];

/** Two in three have a system message, since a task's system message is the likeliest cue for forgetting. */
export const GENERAL_ANCHORS: Message[][] = PROMPTS.map((content, place) => {
  const system: Message = { role: "system", content: at(SYSTEM_MESSAGES, place % SYSTEM_MESSAGES.length) };
  return [...(place % 3 > 0 ? [system] : []), { role: "user", content }];
});

export const GENERAL_ANCHORS_DIGEST = digest(GENERAL_ANCHORS);
