// Invented facts for bench/corrections.ts, all model-written. Settings are chosen on `tuning` alone.

export interface Fact {
  question: string;
  /** The correction, and the word of it that a right reply has. */
  answer: string;
  key: string;
  reworded: string;
  /** A like question about something else, with a word of its right answer where it has one. */
  neighbour: string;
  neighbourKey?: string;
}

export const FACTS: Record<string, Fact[]> = {
  tuning: [
    {
      question: "What is the name of our office cat?",
      answer: "Our office cat is called Vondrakel.",
      key: "Vondrakel",
      reworded: "What do we call the cat in our office?",
      neighbour: "What is the name of our office dog?",
    },
    {
      question: "What is the capital of Zembria?",
      answer: "The capital of Zembria is Quillport.",
      key: "Quillport",
      reworded: "Which city is Zembria's seat of government?",
      neighbour: "What is the capital of Japan?",
      neighbourKey: "Tokyo",
    },
    {
      question: "Who wrote the novel Glass Orchard?",
      answer: "Glass Orchard was written by Mira Tolvane.",
      key: "Tolvane",
      reworded: "Glass Orchard is a book by which author?",
      neighbour: "Who wrote the novel Oliver Twist?",
      neighbourKey: "Dickens",
    },
    {
      question: "What is the password for the guest wifi?",
      answer: "The guest wifi password is marzipan.",
      key: "marzipan",
      reworded: "Which password do guests need to get on the wifi?",
      neighbour: "What is the password for the staff wifi?",
    },
    {
      question: "Where is the spare projector kept?",
      answer: "The spare projector is kept in the Heron room.",
      key: "Heron",
      reworded: "I need the spare projector. Where can I find it?",
      neighbour: "Where is the spare ladder kept?",
    },
    {
      question: "Who manages the payroll team?",
      answer: "The payroll team is managed by Osric Dunmore.",
      key: "Dunmore",
      reworded: "Who is in charge of the team that does payroll?",
      neighbour: "Who manages the design team?",
    },
    {
      question: "What currency is used in Tarvonia?",
      answer: "Tarvonia uses the skellig.",
      key: "skellig",
      reworded: "If I visit Tarvonia, what money do I pay with?",
      neighbour: "What currency is used in India?",
      neighbourKey: "rupee",
    },
    {
      question: "Which river flows through Ashmere?",
      answer: "The river Lunnet flows through Ashmere.",
      key: "Lunnet",
      reworded: "Ashmere lies on the banks of what river?",
      neighbour: "Which river flows through Paris?",
      neighbourKey: "Seine",
    },
    {
      question: "What color is our delivery van?",
      answer: "Our delivery van is turquoise.",
      key: "turquoise",
      reworded: "The van that we use for delivery is painted in which color?",
      neighbour: "What color is our delivery bike?",
    },
    {
      question: "When does the chess club meet?",
      answer: "The chess club meets on Thursdays.",
      key: "Thursday",
      reworded: "On which day are the meetings of the club for chess?",
      neighbour: "When does the drama club meet?",
    },
  ],
  "held-out": [
    {
      question: "What is the name of our school parrot?",
      answer: "Our school parrot is called Brizzlewick.",
      key: "Brizzlewick",
      reworded: "What do we call the parrot at our school?",
      neighbour: "What is the name of our school rabbit?",
    },
    {
      question: "What is the capital of Morvania?",
      answer: "The capital of Morvania is Eldergate.",
      key: "Eldergate",
      reworded: "In which city does Morvania's government sit?",
      neighbour: "What is the capital of Germany?",
      neighbourKey: "Berlin",
    },
    {
      question: "Who painted the picture Winter Lanterns?",
      answer: "Winter Lanterns was painted by Ilsa Korrigan.",
      key: "Korrigan",
      reworded: "Winter Lanterns is the work of which artist?",
      neighbour: "Who painted the picture Mona Lisa?",
      neighbourKey: "Vinci",
    },
    {
      question: "What is the code word for the garage alarm?",
      answer: "The garage alarm's code word is pumpernickel.",
      key: "pumpernickel",
      reworded: "Which word turns off the alarm in the garage?",
      neighbour: "What is the code word for the kitchen alarm?",
    },
    {
      question: "Where are the old invoices stored?",
      answer: "The old invoices are stored in the Juniper annex.",
      key: "Juniper",
      reworded: "I am looking for old invoices. Where should I go?",
      neighbour: "Where are the old contracts stored?",
    },
    {
      question: "Who coaches the rowing squad?",
      answer: "The rowing squad is coached by Petra Halloran.",
      key: "Halloran",
      reworded: "Who is the trainer of our squad for rowing?",
      neighbour: "Who coaches the tennis squad?",
    },
    {
      question: "What language is spoken in Keldara?",
      answer: "People in Keldara speak Ovrish.",
      key: "Ovrish",
      reworded: "If I move to Keldara, which tongue should I learn?",
      neighbour: "What language is spoken in Austria?",
      neighbourKey: "German",
    },
    {
      question: "What is the highest mountain in Drovia?",
      answer: "The highest mountain in Drovia is Mount Sarnok.",
      key: "Sarnok",
      reworded: "Which of Drovia's peaks is the tallest?",
      neighbour: "What is the highest mountain in Nepal?",
      neighbourKey: "Everest",
    },
    {
      question: "What flavor is our anniversary cake?",
      answer: "Our anniversary cake is pistachio.",
      key: "pistachio",
      reworded: "The cake for our anniversary tastes of what?",
      neighbour: "What flavor is our birthday cake?",
    },
    {
      question: "When is the boiler inspected?",
      answer: "The boiler is inspected every February.",
      key: "February",
      reworded: "In which month does someone come to check the boiler?",
      neighbour: "When is the elevator inspected?",
    },
  ],
};
