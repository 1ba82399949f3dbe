// Detects the error, viewer and index pages that a browser or a script saves in place of a filing.

const AGAIN = "Download it again";
const LINKED = "Download the document that it links to, or the complete submission text file";
/** A page shorter than this is searched whole for an error message. In a longer one, only the title is. */
const NOTICE_CHARS = 3000;
const START_CHARS = 20_000;

/** Each pattern matches at the start of a line of the page's title or text. */
const KNOWN_PAGES: [sign: RegExp, fault: string][] = [
  [
    /^(?:SEC\.gov \| )?(?:Your Request Originates from an Undeclared Automated Tool|Request Rate Threshold Exceeded)|^You['’]ve Exceeded the SEC['’]s Traffic Limit/im,
    `it is the page with which sec.gov refuses a download. ${AGAIN}`,
  ],
  [
    /^(?:EDGAR )?(?:Inline )?XBRL Viewer$|^Inline Viewer$|^(?:Please enable JavaScript to use the EDGAR Inline XBRL Viewer|View Filing Data$)/im,
    'it is the shell of the XBRL viewer, with no filing in it. Download its address again, without "ix?doc=/"',
  ],
  [
    /^(?:EDGAR Filing Documents for|SEC EDGAR Submission \d|Filing Detail$|Document Format Files$|Directory List(?:ing)? (?:of )?\/|Index of \/|EDGAR (?:Search Results|Entity Landing Page|Full Text Search))/im,
    `it is one of EDGAR's index pages, not a filing. ${LINKED}`,
  ],
  [/^version https:\/\/git-lfs/, "it is a Git LFS pointer, not the file. Run git lfs pull"],
];
/** A line such as "404 Not Found", "Access Denied" or "Just a moment...", or an error in S3's XML or in JSON. */
const ERROR_PAGE =
  /^(?:SEC\.gov \| )?(?:(?:http\S* )?(?:error:? )?[45]\d\d\W{0,3})?(?:(?:page |file )?not found|forbidden|access ?denied|unauthorized|too many requests|(?:service|file|page) (?:temporarily )?unavailable|bad (?:gateway|request)|gateway time-?out|internal server error|just a moment|attention required|error(?: [45]\d\d)?)\W{0,3}(?:\([45]\d\d\)|[45]\d\d|\| .{0,40})?$|^(?:oops! page not found|this page is temporarily unavailable|sec\.gov is (?:temporarily|undergoing)|NoSuchKey|AccessDenied|\{\s*"(?:error|message|detail)")/im;
/** EDGAR accepts none of these in a filing. */
const INTERACTIVE_TAG = /<(?:nav|form|input|button|iframe)[\s>]/i;

/** Why a text without items isn't a filing, if it isn't. `html` is its source, and `hasCover` whether it names a form. */
export function errorPageFault(text: string, html = "", hasCover = false): string | undefined {
  const title = html.slice(0, START_CHARS).match(/<title[^<>]{0,100}>([^<]{0,200})/i)?.[1] ?? "";
  const start = `${title.trim()}\n${text.slice(0, START_CHARS)}`.trim();
  const known = KNOWN_PAGES.find(([sign]) => sign.test(start))?.[1];
  if (known || hasCover) return known;
  const notice = text.length < NOTICE_CHARS ? start : title.trim();
  if (ERROR_PAGE.test(notice)) return `it is a server's error page, not a filing. ${AGAIN}`;
  const isShell = INTERACTIVE_TAG.test(html) || (text.length < 200 && /<script[\s>]/i.test(html));
  return isShell ? `it is a web page with no cover and no items, not a filing. ${LINKED}` : undefined;
}
