// All that the pages say, as [English, Italian]. A function takes the values that go into its sentence.
const MESSAGES = {
  flagged: ["Hate", "Odio"],
  doubtful: ["Doubtful", "Dubbio"],
  passed: ["Not hate", "Non è odio"],
  unscored: ["Not checked", "Non controllato"],
  wordless: ["No words to check", "Nessuna parola da controllare"],
  lookAgain: ["Read it yourself", "Da rileggere"],
  probability: [(share) => `${share} likely to be hate`, (share) => `probabilità di odio ${share}`],
  toxicity: [(share) => `${share} likely to insult or threaten`, (share) => `insulti o minacce ${share}`],
  against: [(group) => `against ${group}`, (group) => `contro ${group}`],
  origin: ["people for their origin", "persone per la loro origine"],
  roma: ["Roma", "i rom"],
  muslims: ["Muslims", "i musulmani"],
  jews: ["Jews", "gli ebrei"],
  women: ["women", "le donne"],
  lgbt: ["LGBT people", "le persone LGBT"],
  disability: ["disabled people", "le persone con disabilità"],
  legendSample: ["Marked words", "Le parole evidenziate"],
  legend: [" are those that most made the comment look like hate.", " sono quelle che più fanno sembrare odio il commento."],

  // Failures
  wrongKey: ["The API key is missing or wrong.", "La chiave API manca o è sbagliata."],
  unreachable: ["The server does not answer. Is it still running?", "Il server non risponde. È ancora acceso?"],
  timeout: ["The server took too long to answer.", "Il server ha impiegato troppo a rispondere."],
  busy: ["The server is busy. Try again shortly.", "Il server è occupato. Riprova tra poco."],
  tooLong: ["It is too long: the limit is 100,000 characters.", "È troppo lungo: il limite è di 100.000 caratteri."],
  otherFile: ["Another file has been opened since. Reload the page.", "Nel frattempo è stato aperto un altro file. Ricarica la pagina."],
  disk: [(why) => `The decisions file can't be written (${why}).`, (why) => `Non si riesce a scrivere il file delle decisioni (${why}).`],
  broken: [
    (status) => `The server, or something in front of it, gave error ${status}.`,
    (status) => `Il server, o un suo intermediario, ha dato l'errore ${status}.`,
  ],

  // The page of `serve`
  checkTitle: ["Is it hate speech?", "È un discorso d'odio?"],
  yourComment: ["A comment in Italian", "Un commento in italiano"],
  key: ["API key", "Chiave API"],
  check: ["Check", "Controlla"],
  eachLine: ["Each line is a separate comment", "Ogni riga è un commento a sé"],
  checkFooter: [
    "Ctrl+Enter also checks. The model makes mistakes, so let a person decide. Texts are not stored.",
    "Puoi anche premere Ctrl+Invio. Il modello sbaglia: la decisione spetta a una persona. I testi non vengono salvati.",
  ],
  checking: [(number, all) => `Checking ${number} of ${all}…`, (number, all) => `Controllo ${number} di ${all}…`],
  checked: [
    (flagged, doubtful, all) => `Checked: ${all}. Hate: ${flagged}. Doubtful: ${doubtful}.`,
    (flagged, doubtful, all) => `Controllati: ${all}. Odio: ${flagged}. Dubbi: ${doubtful}.`,
  ],
  worstFirst: ["The worst come first.", "I peggiori sono in cima."],
  asOne: [(lines) => `The ${lines} lines were read as one comment.`, (lines) => `Le ${lines} righe sono state lette come un solo commento.`],
  line: [(number) => `line ${number}`, (number) => `riga ${number}`],
  uncheckedOne: ["The comment was not checked.", "Il commento non è stato controllato."],
  uncheckedLines: [(lines) => `Lines not checked: ${lines}.`, (lines) => `Righe non controllate: ${lines}.`],

  // The page of `review`
  reviewTitle: ["Comments to review", "Commenti da esaminare"],
  files: [(from, to) => `From ${from}. Each decision is saved at once in ${to}.`, (from, to) => `Da ${from}. Ogni decisione è salvata subito in ${to}.`],
  show: ["Show", "Mostra"],
  "show open": ["All undecided", "Tutti da decidere"],
  "show flagged": ["Flagged as hate", "Segnalati come odio"],
  "show doubtful": ["Doubtful", "Dubbi"],
  "show unscored": ["Not checked", "Non controllati"],
  "show passed": ["Passed", "Non segnalati"],
  "show decided": ["Decided", "Già decisi"],
  "show all": ["Everything", "Tutti"],
  target: ["Against", "Contro"],
  anyone: ["anyone", "chiunque"],
  search: ["Search", "Cerca"],
  keys: [
    "Keys: 1 hate, 2 not hate, Z undo, J and K next and previous, / search.",
    "Tasti: 1 odio, 2 non è odio, Z annulla, J e K successivo e precedente, / cerca.",
  ],
  progress: [
    (decided, flagged, doubtful) => `Decided: ${decided}. Left: ${flagged} flagged, ${doubtful} doubtful.`,
    (decided, flagged, doubtful) => `Decisi: ${decided}. Restano: segnalati ${flagged}, dubbi ${doubtful}.`,
  ],
  alsoUnscored: [(count) => `Not checked by the model: ${count}.`, (count) => `Non controllati dal modello: ${count}.`],
  row: [(number) => `row ${number}`, (number) => `riga ${number}`],
  "decide hate": ["It is hate", "È odio"],
  "decide not_hate": ["It is not hate", "Non è odio"],
  undo: ["Undo", "Annulla"],
  more: ["Show more", "Mostra altri"],
  nothing: ["No comments here.", "Qui non ci sono commenti."],
  unsaved: [(row) => `The decision on row ${row} was not saved.`, (row) => `La decisione sulla riga ${row} non è stata salvata.`],
  unloaded: ["The comments could not be loaded.", "Non è stato possibile caricare i commenti."],
  noMarks: ["Words could not be marked.", "Non è stato possibile evidenziare le parole."],
};

const known = navigator.languages.map((tag) => tag.split("-")[0]).find((code) => code === "it" || code === "en");
export const language = known ?? "en";

export function say(name, ...values) {
  const message = MESSAGES[name][language === "it" ? 1 : 0];
  const shown = values.map((value) => (typeof value === "number" ? value.toLocaleString(language) : value));
  return typeof message === "function" ? message(...shown) : message;
}
