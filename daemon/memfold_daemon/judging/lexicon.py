"""The closed classes of words that the rules know: English, and a few of other languages. Data only."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _classes(text: str) -> dict[str, str]:
    """Maps each word to the first of its comma-separated group."""
    return {word: group.split()[0] for group in text.split(",") for word in group.split()}


ARTICLES = words("a an the")
COPULAS = words("is are am be been being was were")
FILLERS = (
    ARTICLES
    | COPULAS
    | words(
        "do does did has have had get gets that which who there it its this these those they them their we our us "
        "you your 's and also currently now please note as so"
    )
)
NEGATIONS = words("not no never none nobody nothing neither nor without")
PREPOSITIONS = words("of in on at to for from by with into onto through via using across along within per about around")
# Small words that change a claim, so a paraphrase must keep each, or another of its group.
PIVOTS = _classes(
    "all every each, some, any, most, only, or, but, if when whenever, unless, except, before, after, until, since,"
    "while during, because, must, should, can may, could might, will, would, always, usually often, sometimes,"
    "rarely, more, less fewer, least, above, below, over, under, up, down, off, out, first, last, then, again,"
    "both, other, same, he him his, she her, i me my, against, between, behind, too, almost"
)
NUMBERS = {
    word: str(value)
    for value, word in enumerate(
        "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
    )
}
IRREGULAR = _classes(
    "keep kept, write wrote written, build built, send sent, run ran, hold held, make made, go goes went gone,"
    "take took taken, give gave given, eat ate eaten, drink drank drunk, ride rode ridden, drive drove driven,"
    "find found, choose chose chosen, break broke broken, throw threw thrown, draw drew drawn, know knew known,"
    "show shown, begin began begun, hide hid hidden, man men, woman women, child children, use uses used using,"
    "someone somebody"
)

FOREIGN_FILLERS = words(
    "le la les l un une des du de d est sont et dans sur pour avec au aux en nous qui que il ce se par "  # French
    "o os um uma é são da das dos na nas nos em com para e ao pelo "  # Portuguese
    "el los las es y del con por una il di che della "  # Spanish, Italian
    "der das ist sind und ein eine mit für auf wir wird den im von het een "  # German, Dutch
    "là của và các những trên cho được trong với yang dan untuk"  # Vietnamese, Indonesian
)
FOREIGN_ARTICLES = words("le la les l o a os as el der die das")
FOREIGN_COPULAS = words("est sont é são es ist sind là 是 为")
FOREIGN_NEGATIONS = words("pas jamais não nunca nicht nie kein keine không đừng 不 没 勿 안 못 않는다 않음 않습니다")
# They open a phrase that means the same at either end of its sentence.
OPENERS = (
    PREPOSITIONS
    | words("before after if when whenever unless until while during every each")
    | words("avant après pour si quand dans sur antes depois para se quando em trước sau khi nếu")
)

# No two of a group hold of one thing at once.
_SEQUENCE = "before after, avant après, antes depois, trước sau, 전에 후에, 前 后"
_PERIODS = "hourly daily weekly monthly yearly, monday tuesday wednesday thursday friday saturday sunday"
EXCLUSIVE = _classes(f"{_SEQUENCE}, {_PERIODS}, enable disable, ascending descending, above below")
# The same, but only as a predicate: "the private key" and "the public key" are two things.
EXCLUSIVE_STATES = _classes(
    "enabled disabled, on off, true false, allowed forbidden banned, required optional, public private, dark light,"
    "long short, open closed, tabs spaces, synchronous asynchronous, verbose concise, mutable immutable,"
    "automatic manual, activé désactivé, ativado desativado"
)
UNITS = words("ms s second seconds minute minutes hour hours day days week weeks month months year years kb mb gb tb %")
# A number after one of these says which thing is meant, not what its value is.
LABELS = words(
    "issue pr ticket bug step phase stage task item rule line row page chapter section option case shard worker "
    "replica partition sprint round run build job commit migration error code status id number no room day week #"
)
# A thing has only one of each.
SETTINGS = words(
    "branch manager editor level database engine framework language linter formatter runner shell theme owner lead "
    "name mode format license licence region provider bundler compiler os host user default backend timezone"
)
# With a preposition, these say the one place where a thing is, or whose it is.
PLACINGS = words(
    "live lives located stored kept written hosted deployed set defaults pinned based defined runs listens published "
    "held owned led"
)
CHOOSINGS = words("use uses using prefer prefers want wants")
# What follows these is one of many.
LISTINGS = words("support supports include includes contain contains accept accepts know knows see handle handles")

# Terms of the trade that an entailment model takes for synonyms.
TERMS = words(
    "start restart reload reboot stop pause kill reset revert rollback merge rebase squash commit push pull fetch "
    "clone fork tag branch build compile deploy release publish install update upgrade downgrade migrate archive "
    "encrypt hash sign encode compress copy move rename read edit create insert append replace import export upload "
    "download lint format test check mock stub patch cache queue database table column row schema index file folder "
    "module package class function method thread process task job worker server client host service container image "
    "cluster node token key password secret session cookie header request response error warning exception log "
    "metric trace staging production development dev prod local remote frontend backend user admin owner group role "
    "authentication authorization latency throughput memory disk storage major minor string integer float list array"
)
