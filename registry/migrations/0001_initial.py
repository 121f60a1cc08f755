import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import registry.models.cohort
import registry.models.fields
import registry.models.signature
import registry.models.study
import registry.models.team
import registry.models.token


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="User",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                ("email", models.EmailField(max_length=254, unique=True)),
                ("name", models.CharField(max_length=200)),
                ("institution", models.CharField(blank=True, max_length=200)),
                ("is_active", models.BooleanField(default=True)),
                ("is_custodian", models.BooleanField(default=False)),
                ("is_operator", models.BooleanField(default=False)),
                ("joined_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Checkpoint",
            fields=[
                ("size", models.PositiveBigIntegerField(primary_key=True, serialize=False)),
                ("note", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Plan",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("document", registry.models.fields.DocumentField()),
                ("digest", models.CharField(db_index=True, max_length=64)),
                ("proposed_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("version", models.PositiveIntegerField(null=True)),
                ("locked_at", models.DateTimeField(null=True)),
                ("reason", models.TextField(blank=True)),
                (
                    "proposed_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Invitation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("email", models.EmailField(db_index=True, max_length=254)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="LedgerEntry",
            fields=[
                ("index", models.PositiveBigIntegerField(primary_key=True, serialize=False)),
                ("leaf", models.BinaryField()),
                ("time", models.DateTimeField()),
                (
                    "event",
                    models.CharField(
                        choices=[
                            ("signature-locked", "Signature Locked"),
                            ("cohort-deposited", "Cohort Deposited"),
                            ("cohort-accepted", "Cohort Accepted"),
                            ("cohort-rejected", "Cohort Rejected"),
                            ("cohort-decrypted", "Cohort Decrypted"),
                            ("cohort-destroyed", "Cohort Destroyed"),
                            ("custodian-added", "Custodian Added"),
                            ("custodian-removed", "Custodian Removed"),
                            ("minimum-set", "Minimum Set"),
                            ("plan-locked", "Plan Locked"),
                            ("plan-amended", "Plan Amended"),
                            ("study-withdrawn", "Study Withdrawn"),
                            ("embargo-lifted", "Embargo Lifted"),
                            ("unblinding-requested", "Unblinding Requested"),
                            ("unblinding-approved", "Unblinding Approved"),
                            ("unblinding-declined", "Unblinding Declined"),
                            ("study-unblinded", "Study Unblinded"),
                            ("evaluation-reported", "Evaluation Reported"),
                            ("evaluation-failed", "Evaluation Failed"),
                            ("reproduction-finished", "Reproduction Finished"),
                            ("review-signed", "Review Signed"),
                            ("publication-added", "Publication Added"),
                            ("key-rotated", "Key Rotated"),
                            ("rollback-accepted", "Rollback Accepted"),
                        ],
                        max_length=30,
                    ),
                ),
                ("subject", models.CharField(max_length=14)),
                ("openings", registry.models.fields.DocumentField()),
            ],
            options={
                "verbose_name_plural": "ledger entries",
                "ordering": ["index"],
            },
        ),
        migrations.CreateModel(
            name="Node",
            fields=[
                ("position", models.PositiveBigIntegerField(primary_key=True, serialize=False)),
                ("hash", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("to", models.EmailField(max_length=254)),
                ("subject", models.CharField(max_length=200)),
                ("body", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Provenance",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("role", models.CharField(max_length=20)),
                ("label", models.TextField()),
                ("specimens", models.PositiveIntegerField()),
            ],
            options={
                "ordering": ["role", "label"],
            },
        ),
        migrations.CreateModel(
            name="Publication",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("doi", models.CharField(db_index=True, max_length=300)),
                ("added_at", models.DateTimeField()),
            ],
            options={
                "ordering": ["added_at"],
            },
        ),
        migrations.CreateModel(
            name="Relation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
            ],
        ),
        migrations.CreateModel(
            name="Signature",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=registry.models.signature.generate_signature_id,
                        editable=False,
                        max_length=14,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("locked_at", models.DateTimeField(db_index=True)),
                ("name", models.CharField(max_length=300)),
                ("purpose", models.CharField(max_length=20)),
                ("document", registry.models.fields.DocumentField()),
                ("digest", models.CharField(db_index=True, max_length=64)),
                ("function_digest", models.CharField(db_index=True, max_length=64)),
                ("inputs", registry.models.fields.DocumentField()),
                ("inputs_digest", models.CharField(db_index=True, max_length=64)),
            ],
            options={
                "ordering": ["-locked_at"],
            },
        ),
        migrations.CreateModel(
            name="Study",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=registry.models.study.generate_study_id,
                        editable=False,
                        max_length=14,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("draft", "Draft"),
                            ("locked", "Locked"),
                            ("requested", "Requested"),
                            ("running", "Running"),
                            ("reported", "Reported"),
                            ("failed", "Failed"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        db_index=True,
                        default="draft",
                        max_length=10,
                    ),
                ),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("locked_at", models.DateTimeField(db_index=True, null=True)),
                ("unblinded_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(db_index=True, null=True)),
                ("embargo_until", models.DateField(null=True)),
                ("withdrawal_reason", models.TextField(blank=True)),
                ("failure", models.CharField(blank=True, max_length=40)),
                ("title", models.CharField(max_length=300)),
                ("post_hoc", models.BooleanField(default=False)),
                ("success", models.BooleanField(null=True)),
            ],
            options={
                "verbose_name_plural": "studies",
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Team",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=registry.models.team.generate_team_id,
                        editable=False,
                        max_length=14,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=registry.models.token.generate_token_id,
                        editable=False,
                        max_length=14,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="VaultFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("path", models.CharField(max_length=300)),
                ("size", models.PositiveBigIntegerField()),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("stored_as", models.CharField(blank=True, db_index=True, max_length=100)),
            ],
            options={
                "ordering": ["path"],
            },
        ),
        migrations.CreateModel(
            name="Stamp",
            fields=[
                (
                    "checkpoint",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="stamp",
                        serialize=False,
                        to="registry.checkpoint",
                    ),
                ),
                ("response", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Cohort",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=registry.models.cohort.generate_cohort_id,
                        editable=False,
                        max_length=14,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("uploaded", "Uploaded"),
                            ("accepted", "Accepted"),
                            ("rejected", "Rejected"),
                            ("destroyed", "Destroyed"),
                        ],
                        db_index=True,
                        default="uploaded",
                        max_length=10,
                    ),
                ),
                ("minimum", models.PositiveSmallIntegerField(default=5)),
                ("spec_path", models.CharField(max_length=300)),
                ("deposited_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("name", models.CharField(blank=True, max_length=300)),
                ("document", registry.models.fields.DocumentField(null=True)),
                ("totals_document", registry.models.fields.DocumentField(null=True)),
                ("exact_totals_document", registry.models.fields.DocumentField(null=True)),
                ("categories", registry.models.fields.DocumentField(default=dict)),
                ("example_features", registry.models.fields.DocumentField(default=list)),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("accepted_at", models.DateTimeField(null=True)),
                ("destroyed_at", models.DateTimeField(null=True)),
                ("rejection", registry.models.fields.SealedField(null=True)),
                ("custodians", models.ManyToManyField(related_name="cohorts", to=settings.AUTH_USER_MODEL)),
                (
                    "depositor",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="deposits",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("twins", models.ManyToManyField(to="registry.cohort")),
            ],
            options={
                "ordering": ["-deposited_at"],
            },
        ),
        migrations.CreateModel(
            name="CompletedRequest",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=64)),
                ("content", models.CharField(max_length=64)),
                ("result", models.CharField(max_length=300)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Decryption",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "purpose",
                    models.CharField(
                        choices=[
                            ("deposit", "Deposit"),
                            ("preflight", "Preflight"),
                            ("comparison", "Comparison"),
                            ("evaluation", "Evaluation"),
                            ("reproduction", "Reproduction"),
                            ("upkeep", "Upkeep"),
                        ],
                        max_length=12,
                    ),
                ),
                ("at", models.DateTimeField()),
                (
                    "cohort",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="decryptions", to="registry.cohort"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Disclosure",
            fields=[
                (
                    "plan",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="disclosure",
                        serialize=False,
                        to="registry.plan",
                    ),
                ),
                ("funding", models.TextField()),
                ("conflicts", models.TextField()),
                ("prior_outcome_access", models.BooleanField()),
            ],
        ),
        migrations.CreateModel(
            name="Preflight",
            fields=[
                (
                    "plan",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="preflight",
                        serialize=False,
                        to="registry.plan",
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("pending", "Pending"), ("passed", "Passed"), ("failed", "Failed")],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("document", registry.models.fields.DocumentField(null=True)),
                ("refusal", registry.models.fields.DocumentField(default=list)),
                ("finished_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="CohortUse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "role",
                    models.CharField(
                        choices=[("validation", "Validation"), ("development", "Development")], max_length=12
                    ),
                ),
                (
                    "cohort",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="uses", to="registry.cohort"
                    ),
                ),
                (
                    "plan",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="uses", to="registry.plan"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Approval",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "state",
                    models.CharField(
                        choices=[("pending", "Pending"), ("approved", "Approved"), ("declined", "Declined")],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("requested_at", models.DateTimeField()),
                ("decided_at", models.DateTimeField(null=True)),
                ("reason", models.TextField(blank=True)),
                ("minimum", models.PositiveSmallIntegerField(null=True)),
                ("voided_at", models.DateTimeField(null=True)),
                (
                    "decided_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "cohort",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="approvals", to="registry.cohort"
                    ),
                ),
                (
                    "plan",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="approvals", to="registry.plan"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Fingerprint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("view", models.PositiveSmallIntegerField()),
                ("token", models.BigIntegerField(db_index=True)),
                (
                    "cohort",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="fingerprints", to="registry.cohort"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Investigator",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="investigations",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("accept", "Accept"),
                            ("preflight", "Preflight"),
                            ("run", "Run"),
                            ("reproduce", "Reproduce"),
                            ("notify", "Notify"),
                        ],
                        max_length=10,
                    ),
                ),
                ("subject", models.CharField(max_length=20)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("excused", models.PositiveIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("due_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField(null=True)),
                ("failure", models.CharField(blank=True, max_length=40)),
                ("stage", models.CharField(blank=True, max_length=100)),
                ("percent", models.PositiveSmallIntegerField(default=0)),
                (
                    "awaits",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="registry.cohort"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="plan",
            name="entry",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="registry.ledgerentry"
            ),
        ),
        migrations.AddIndex(
            model_name="ledgerentry",
            index=models.Index(fields=["subject", "event"], name="registry_le_subject_d9e425_idx"),
        ),
        migrations.AddField(
            model_name="provenance",
            name="cohort",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="provenance", to="registry.cohort"
            ),
        ),
        migrations.AddField(
            model_name="signature",
            name="development_cohort",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="developed_signatures",
                to="registry.cohort",
            ),
        ),
        migrations.AddField(
            model_name="signature",
            name="locked_by",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="relation",
            name="other",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="registry.signature"
            ),
        ),
        migrations.AddField(
            model_name="relation",
            name="signature",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="relations", to="registry.signature"
            ),
        ),
        migrations.AddField(
            model_name="plan",
            name="comparator",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="plans_as_comparator",
                to="registry.signature",
            ),
        ),
        migrations.AddField(
            model_name="plan",
            name="signature",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="plans", to="registry.signature"
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="authors",
            field=models.ManyToManyField(related_name="authored_studies", to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name="study",
            name="plan",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="registry.plan"
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="proposal",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="registry.plan"
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="signature",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="studies", to="registry.signature"
            ),
        ),
        migrations.AddField(
            model_name="publication",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="publications", to="registry.study"
            ),
        ),
        migrations.AddField(
            model_name="plan",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="plans", to="registry.study"
            ),
        ),
        migrations.AddField(
            model_name="investigator",
            name="study",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="investigators", to="registry.study"
            ),
        ),
        migrations.AddField(
            model_name="decryption",
            name="study",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="decryptions", to="registry.study"
            ),
        ),
        migrations.AddField(
            model_name="team",
            name="members",
            field=models.ManyToManyField(related_name="teams", to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name="study",
            name="team",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="studies", to="registry.team"
            ),
        ),
        migrations.AddField(
            model_name="signature",
            name="team",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="signatures", to="registry.team"
            ),
        ),
        migrations.AddField(
            model_name="invitation",
            name="team",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="invitations", to="registry.team"
            ),
        ),
        migrations.AddField(
            model_name="token",
            name="user",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="tokens", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="vaultfile",
            name="cohort",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="files", to="registry.cohort"
            ),
        ),
        migrations.AddConstraint(
            model_name="completedrequest",
            constraint=models.UniqueConstraint(fields=("user", "key"), name="one_request_for_a_key"),
        ),
        migrations.AddConstraint(
            model_name="approval",
            constraint=models.UniqueConstraint(
                condition=models.Q(("voided_at", None)), fields=("plan", "cohort"), name="one_standing_approval"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["state", "due_at"], name="registry_jo_state_089dee_idx"),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(fields=("kind", "subject"), name="one_job_for_a_subject"),
        ),
        migrations.AddConstraint(
            model_name="relation",
            constraint=models.UniqueConstraint(fields=("signature", "other"), name="one_relation"),
        ),
        migrations.AddConstraint(
            model_name="publication",
            constraint=models.UniqueConstraint(fields=("study", "doi"), name="one_publication"),
        ),
        migrations.AddConstraint(
            model_name="plan",
            constraint=models.UniqueConstraint(fields=("study", "version"), name="one_plan_for_a_version"),
        ),
        migrations.AddConstraint(
            model_name="investigator",
            constraint=models.UniqueConstraint(fields=("study", "user"), name="one_investigator"),
        ),
        migrations.AddConstraint(
            model_name="signature",
            constraint=models.UniqueConstraint(fields=("team", "digest"), name="one_signature_for_a_digest"),
        ),
        migrations.AddConstraint(
            model_name="invitation",
            constraint=models.UniqueConstraint(fields=("team", "email"), name="one_invitation"),
        ),
        migrations.AddConstraint(
            model_name="token",
            constraint=models.UniqueConstraint(fields=("user", "name"), name="one_token_for_a_name"),
        ),
        migrations.AddConstraint(
            model_name="vaultfile",
            constraint=models.UniqueConstraint(fields=("cohort", "path"), name="one_file_at_a_path"),
        ),
    ]
