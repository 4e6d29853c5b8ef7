"""Classes of English words, by lemma. A verb with a preposition is `verb_preposition`."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Verbs that say what their subject is, or comes to be.
LINKING = words("be become seem appear remain stay get grow turn go feel look sound smell taste")

# Verbs with a source, goal or place of their own, which the parser tends to hang on the object.
THIRD_ARGUMENT = words("""
    add_to borrow_from bring_to buy_from find_at find_in get_from give_to keep_in leave_at
    leave_in leave_on mention_to order_from place_in place_on put_in put_into put_on receive_from
    send_to steal_from take_from take_to use_as use_for
""")

# Verbs that never share the object of the next one: "she smiled and took it".
INTRANSITIVE = words("""
    agree begin climb come cry drive fall go hurry jump laugh listen look nod pause return run rush
    sigh sit slip smile stand start stop try turn wake walk
""")

# Verbs whose object is the message, not its hearer: "she told him to leave".
TELLING = words("tell ask advise assure beg inform order promise remind show teach warn")

# Verbs that can follow what they report: "It is late," she said.
REPORTING = TELLING | words("""
    add admit announce answer argue claim complain conclude continue cry declare exclaim explain
    insist mumble murmur mutter note observe reply report respond say scream shout state suggest
    think whisper wonder write yell
""")

# Verbs whose object is a clause, which the parser can take for an adverbial: "see if it fits".
THINKING = words("believe check decide doubt guess hope know realize see suppose wish")

# Verbs that name a state, which has no clear beginning or end.
STATIVE = words("""
    adore be believe belong contain cost dislike enjoy exist fear feel hate have hope know lack like
    live love need own prefer seem want wish
""")

# Verbs that name a state only with a predicate: "it tasted sour", but "she tasted it".
SENSES = words("look smell sound taste")

# Nouns of time.
TIMES = words("""
    second minute moment hour day night morning afternoon evening week weekend month year decade
    spring summer fall autumn winter monday tuesday wednesday thursday friday saturday sunday
""")
