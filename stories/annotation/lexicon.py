"""Classes of English words, by lemma. A verb with a particle is written `verb_particle`."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Verbs that say what their subject is, or comes to be.
LINKING = words("be become seem appear remain stay get grow turn go feel look sound smell taste")

# Verbs whose subject undergoes the action (PropBank's ARG1) whatever else the clause holds.
UNACCUSATIVE = words("""
    appear arise arrive be become belong collapse come consist cost die disappear emerge end_up
    erupt exist expire fall go_off go_on happen last lie matter occur pass_away remain result rise
    seem sit sound stay tend turn_out vanish wait wind_up
""")

# Verbs that alternate: "she broke the vase", but "the vase broke". With no object, the subject
# is the ARG1.
ALTERNATING = words("""
    accumulate approach begin bend benefit bleed bloom blow boil bounce break burn burst calm
    cease change close continue cool crack crash crumble decay decline decrease deteriorate
    develop diminish dissolve double drift drip drop drown dry end evaporate evolve expand explode
    fade fail fill fit flicker flip float flood flourish flow fly form freeze get graduate grow
    hang hatch heal hurt improve increase land lay leak melt move open originate overflow pop
    progress recover relax rest return ring rip roll rot run_out settle shake shatter shift shine
    show_up shrink shut sink slide slip slow smell snap spill spin split spread stand start starve
    step stick stink stop swell taste tear thrive tumble turn vary wake warm wither worsen
""")

# Verbs whose ARG1 follows a preposition, as `verb_preposition`: "listen to the radio".
PREPOSITIONAL = words("""
    act_as adhere_to admit_to agree_on agree_to agree_with apologize_for apply_for approve_of
    argue_about argue_with arrange_for ask_about ask_for beg_for believe_in beware_of bother_with
    call_for care_about care_for check_on come_up_with compete_with complain_about complain_of
    concentrate_on deal_with decide_between decide_on depend_on dispose_of dream_about dream_of
    enter_into escape_from focus_on forget_about get_away_with glance_at glare_at go_out_with
    hear_about hear_of help_with hope_for inquire_about insist_on interfere_with keep_up_with
    know_about know_of laugh_at learn_about listen_to long_for look_after look_at look_for
    look_forward_to look_into look_through meet_with participate_in plan_on put_up_with react_to
    read_about refer_to rely_on reply_to resort_to respond_to run_into serve_as settle_for
    shoot_at speak_about speak_of stare_at succeed_in suffer_from sympathize_with talk_about
    think_about think_of visit_with vote_for vote_on watch_out_for wish_for wonder_about work_on
    worry_about write_about
""")

# Verbs with a source, goal or place of their own, which the parser tends to hang on the object.
THIRD_ARGUMENT = words("""
    add_to borrow_from bring_to buy_from find_at find_in get_from give_to keep_in leave_at
    leave_in leave_on mention_to order_from place_in place_on put_in put_into put_on receive_from
    send_to steal_from take_from take_to use_as use_for
""")

# Verbs of going somewhere, which say little without the place.
MOTION = words("go head drive walk run travel ride hurry race rush jump climb")

# Verbs that never share the object of the next one: "she smiled and took it".
INTRANSITIVE = ALTERNATING | MOTION | words("agree cry laugh listen look nod pause sigh smile try")

# Verbs whose ARG1 is the message, not its hearer: "she told him to leave".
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
